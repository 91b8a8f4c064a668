"""Read each region's timing from a model or a map, and each participant's earliest regions."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.atlas.atlas import BILATERAL, Atlas
from fastebm_neuro.estimators.connectomes import resolve_region_names
from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.exceptions import InputError, format_truncated_list
from fastebm_neuro.models.progression.parameters import (
    NODE_TIMES,
    TIME_SPAN,
    interpolate,
    normalize_time,
)

log = logging.getLogger(__name__)

MAX_REGIONS = 500
N_PERSON_EPICENTRES = 3


@dataclass(frozen=True)
class RegionalTiming:
    """Each table has a row for each feature."""

    times: pd.Series  # from about 0 to 1; infinite if not reached
    burden: pd.Series  # the map to which the dynamics are fitted
    errors: pd.DataFrame  # of the times, with a column for each resample of the participants

    @classmethod
    def from_fit(cls, model: FittedModel, count: int, rng: np.random.Generator) -> "RegionalTiming":
        """Use the progression model's event times, and its mean fraction of each rise."""
        state = model.progression
        assert state.uncertainty
        parameters = state.parameters
        errors = np.zeros((len(parameters.levels), count))
        errors[parameters.reached] = state.uncertainty.draw_resampled(count, rng).T / TIME_SPAN
        increases = interpolate(parameters.curves[0], NODE_TIMES) @ parameters.time_prior[0]
        label_rows = model.preprocessed.to_feature_frame
        return cls(
            label_rows(normalize_time(parameters.event_times[0].astype(float)))[0],
            label_rows(increases / parameters.levels)[0],
            label_rows(errors),
        )

    @classmethod
    def from_events(cls, events: pd.DataFrame, count: int) -> "RegionalTiming":
        """Use the ranks, since a saved model cannot resample its participants."""
        times = events["rank"] / len(events)
        errors = pd.DataFrame(0.0, events.index, range(count))
        return cls(times.where(events["reached"].astype(bool), np.inf), -times, errors)

    @classmethod
    def from_map(cls, values: pd.Series, atlas: Atlas, count: int) -> "RegionalTiming":
        """Take the regions with higher `values` to be earlier."""
        burden = pd.to_numeric(values, errors="coerce").astype(float)
        is_invalid = ~np.isfinite(burden)
        if is_invalid.any():
            names = format_truncated_list(values.index[is_invalid])
            raise InputError(f"The map has no finite number for {names}. Remove those regions.")
        burden = burden.set_axis(resolve_region_names(values.index, atlas))
        times = burden.rank(ascending=False) / len(burden)
        return cls(times, burden, pd.DataFrame(0.0, burden.index, range(count)))

    def select_regions(self, features: pd.Series) -> "RegionalTiming":
        """Return a row for each region of `features`, as from `locate_regions`."""
        tables: Any = (x.loc[features].set_axis(features.index) for x in vars(self).values())
        return RegionalTiming(*tables)


def locate_regions(names: pd.Index, atlas: Atlas) -> pd.Series:
    """By region in one hemisphere: the feature among `names` that is it or its bilateral mean."""
    regions = atlas.base_parcels.index.to_series()
    features = regions.where(regions.isin(names), atlas.composites.get(BILATERAL, np.nan))
    features = features[features.isin(names)]
    if atlas.parent or not 0 < len(features) <= MAX_REGIONS:
        raise InputError(
            f"Spread is fitted to at most {MAX_REGIONS} regions of an atlas, such as "
            f"{atlas.regions.cortex.index[0]}, and not to vertices, composites or markers alone. "
            "Fit regions."
        )
    return features


def find_person_epicentres(model: FittedModel, features: pd.Index) -> pd.DataFrame:
    """By fitted scan past stage 0: the `features` that are earliest in that scan's own timing."""
    data = model.preprocessed
    noise_ratios = model.get_noise_ratios(data.scans)[data.row_indices]
    times = data.to_feature_frame(model.stager.estimate_event_times(data.z, noise_ratios).T)
    times = times.loc[features].set_axis(data.row_indices, axis=1)
    order = times.to_numpy().argsort(axis=0, kind="stable")[:N_PERSON_EPICENTRES]
    columns = [f"epicentre_{number}" for number in range(1, len(order) + 1)]
    table = pd.DataFrame(features.to_numpy()[order.T], data.row_indices, columns)
    table = table.reindex(range(len(data.values))).set_axis(data.values.index)
    # A region that the scan has not passed is placed by the group's order alone.
    is_passed = model.scans["stage"].to_numpy(float)[:, None] > np.arange(len(order))
    return table.where(is_passed).dropna(how="all")

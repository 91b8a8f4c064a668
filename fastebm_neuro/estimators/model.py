"""`Model`, which `load` returns and fitted models extend."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.atlas.desikan import resolve_atlas
from fastebm_neuro.data import input_checks as checks
from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.data.scans import Scans
from fastebm_neuro.estimators import tau_summaries
from fastebm_neuro.estimators.calibration import calibrate_from_pairs, calibrate_sources
from fastebm_neuro.estimators.display import render_model_html
from fastebm_neuro.estimators.event_table import is_order_uncertain, select_reached
from fastebm_neuro.estimators.marker_clock import Clock
from fastebm_neuro.estimators.staging_model import StagingModel
from fastebm_neuro.estimators.timeline import Timeline
from fastebm_neuro.exceptions import (
    InputError,
    ScansNotSavedError,
    UsageError,
    format_truncated_list,
)
from fastebm_neuro.io.model_schema.file import read_model
from fastebm_neuro.preprocessing.compatibility import check_calibrable
from fastebm_neuro.preprocessing.tracer_pairs import needs_pairs, select_pairs

# The attributes that only a FittedModel has
FITTED_ATTRIBUTES = (
    "changes",
    "compute_refined_ranks",
    "covariate_effects",
    "groups",
    "left_out",
    "options",
    "ordering",
    "positional_variance",
    "preprocessed",
    "progression",
    "scans",
    "spread",
    "stage_posteriors",
    "staging_result",
    "tau_summaries",
    "trajectories",
    "zscores",
)


@dataclass(eq=False, repr=False)
class Model(StagingModel):
    """An event order with the parameters that stage a scan. It holds no participant-level data.

    Attributes
    ----------
    events
        By feature: `rank` (1 is first), `rank_median`, `rank_mean` and `rank_sd` over the method's
        draws, the 95% interval `rank_low` to `rank_high`, `position` (the score at the event), and
        `reached`: whether it is abnormal in the cohort. The other features share the last rank.
    settings, diagnostics, data
        The fit's options, its convergence diagnostics, and the fitted scans' counts and metadata.
    subtypes
        Each subtype's events, by label; empty without subtypes.
    tau_cutoffs
        The cut-offs of tau positivity in SUVR, by composite or region.
    """

    def __getattr__(self, name: str) -> Any:
        if name not in FITTED_ATTRIBUTES or type(self) is not Model:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        raise ScansNotSavedError(
            "This needs the scans that the model was fitted to, which a saved model does not hold. "
            "Use the model that fit returned, or the run's tables."
        )

    def __repr__(self) -> str:
        if is_order_uncertain(self.events):
            summary = "order not settled"
        else:
            summary = format_truncated_list(select_reached(self.ranked).index, 3)
        method = self.settings["method"]
        return f"<{method} model of {len(self.events)}: {summary or 'nothing reached'}>"

    def _repr_html_(self) -> str:
        return render_model_html(self)

    @property
    def timeline(self) -> Timeline | None:
        """The events in years, and forecasts, if the model was fitted with follow-up."""
        return Timeline(self, self.timeline_parameters) if self.timeline_parameters else None

    @property
    def clocks(self) -> dict[str, Clock]:
        """The threshold clocks that are saved with the model, by marker."""
        return {name: Clock(name, clock) for name, clock in self.clock_parameters.items()}

    def add_clocks(self, *clocks: Clock) -> "Model":
        """Attach threshold clocks, which `save` then writes and the participant level applies.

        Parameters
        ----------
        *clocks
            Results of `fit_marker_clock`. The `name` of each is the column to read.

        Returns
        -------
        Model
            A copy without the fitted scans, whose `clocks` include these.
        """
        added = {clock.name: clock.parameters for clock in clocks if isinstance(clock, Clock)}
        if len(added) < len(clocks):
            raise UsageError(
                "clocks takes results of fit_marker_clock with distinct names, not "
                f"{clocks!r:.160}. Pass each as its own argument, and fit it to a named Series."
            )
        return self.replace_fields(clock_parameters=self.clock_parameters | added)

    def calibrate(
        self,
        values: Any,
        is_control: Any = None,
        covariates: Any = None,
        *,
        tracer: Any = None,
        cohort: Any = None,
        person: Any = None,
    ) -> "Model":
        """Add a new tracer or scanner to the model. The originally fitted scans are not needed.

        Parameters
        ----------
        values, is_control, covariates
            As for `fit`: one scan per participant, with at least 15 controls and some patients.
        tracer
            The tracer of `values`. By default, the model's.
        cohort
            A name for the scanner or lab, which `stage` then takes. Without one, the new link
            serves all scans of the tracer.
        person
            In place of `is_control`: each scan's participant id, to calibrate from at least 15
            people with two scans within 3 months, one with the new tracer and one with the
            model's. `tracer` then labels each scan.

        Returns
        -------
        Model
            With the same order and stages, and one more row in `sources`.
        """
        if isinstance(values, Cohort):
            checks.check_no_controls(is_control)
            if person is not None:
                raise UsageError("calibrate takes no person beside a Cohort, which has its own.")
            if needs_pairs(values, self.tracers):
                values = select_pairs(values, self.tracers)
                person = values.fitted.info["person"]
            else:
                is_control = values.is_control
            values = values.fitted
        scans = self._build_scans(values, covariates, tracer, cohort)
        if person is None:
            is_control = checks.to_control_mask(is_control, values)
        elif is_control is None:
            person = np.asarray(checks.align_rows(person, values, "person"))
        else:
            raise UsageError("calibrate takes is_control, or person for pairs, but not both.")
        if not scans.tracers and len(self.tracers) == 1:
            scans = replace(scans, info=scans.info.assign(tracer=self.tracers[0]))
        check_calibrable(self.data, self.tracers, scans)
        values = self._align_features(scans.values)
        features = scans.features.rename(index=str).reindex(values.columns)
        scans = replace(scans, values=values, features=features)
        if person is not None:
            return self.replace_fields(harmonization=calibrate_from_pairs(self, scans, person))
        return self.replace_fields(harmonization=calibrate_sources(self, scans, is_control))

    def compute_tau_summaries(
        self,
        values: Any,
        covariates: Any = None,
        *,
        amyloid: Any = None,
        tau_cutoffs: Mapping[str, float] | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Put scans on the conventional scales of tau-PET.

        Parameters
        ----------
        values, covariates, **options
            As for `stage`. By convention, these scales are not adjusted for the covariates.
        amyloid
            By scan, True or 1 if it is amyloid-positive. By default, as `read_scans` found it.
        tau_cutoffs
            SUVRs that replace the model's cut-offs, such as {"meta_temporal": 1.3}.

        Returns
        -------
        DataFrame
            By scan: `meta_temporal_suvr`, `meta_temporal_definition`, `is_tau_positive`,
            `braak_stage` (0 to 6), `positive_region_count`, `laterality_index` (positive if the
            right is higher) and, if amyloid-positive, `biological_stage` (A to D). A summary is
            missing if its regions are. A pooled model gives SUVRs on its reference's scale.
        """
        cutoffs = self.resolve_tau_cutoffs(tau_cutoffs)
        scans = self.prepare_comparable_scans(values, covariates, **options)
        if amyloid is None:
            is_amyloid_positive = tau_summaries.get_amyloid_positivity(scans.info)
        else:
            status = pd.Series(list(checks.align_rows(amyloid, values, "amyloid"))).dropna()
            if not status.isin([0, 1]).all():
                raise InputError(
                    "amyloid takes True, False or a missing value for each scan. For centiloids, "
                    "pass centiloids >= 25."
                )
            is_amyloid_positive = np.isin(np.arange(len(scans.info)), status.index[status == 1])
        return tau_summaries.summarize_scans(
            *self._get_tau_inputs(scans), cutoffs, is_amyloid_positive
        )

    def compute_region_positivity(
        self,
        values: Any,
        covariates: Any = None,
        *,
        tau_cutoffs: Mapping[str, float] | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Compare each region's SUVR with its cut-off.

        Parameters
        ----------
        values, covariates, tau_cutoffs, **options
            As for `compute_tau_summaries`.

        Returns
        -------
        DataFrame
            Shape (n_scans, n_regions): 1 above the cut-off, 0 otherwise, and NaN without a value.
        """
        cutoffs = self.resolve_tau_cutoffs(tau_cutoffs)
        scans = self.prepare_comparable_scans(values, covariates, **options)
        return tau_summaries.compare_with_cutoffs(self._get_tau_inputs(scans)[0], cutoffs)

    def resolve_tau_cutoffs(self, overrides: Mapping[str, float] | None) -> dict[str, float]:
        """Return `tau_cutoffs` with `overrides`. Raise InputError if the model has none."""
        if self.tau_cutoffs is None:
            raise InputError(
                "The model has no tau cut-offs: an earlier release saved it. Fit it again."
            )
        if not self.tau_cutoffs:
            raise InputError(
                "The model has no tau cut-offs, which need regional SUVR in at least 5 unaffected "
                "controls. Fit it to the SUVR of regions such as ctx-lh-entorhinal."
            )
        return tau_summaries.override_cutoffs(self.tau_cutoffs, overrides or {}, self._tau_regions)

    @property
    def _tau_regions(self) -> pd.Index:
        return tau_summaries.select_tau_regions(self.events.index, self.atlas, self.data)

    def _get_tau_inputs(self, scans: Scans) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the regions' SUVR on the model's scale, and the rows of `info` that apply to it.

        The input's own meta-temporal SUVRs have no scale transform, so a pooled model omits them.
        """
        table = scans.values.rename(columns=str)
        regions = self._tau_regions
        if len(regions) and not regions.isin(table.columns).any():
            raise InputError(
                f"values has none of the model's regions, such as {regions[0]}. Rename its columns."
            )
        table = table.reindex(columns=[str(name) for name in self.adjustment.features])
        array = checks.to_numeric_array(table)
        checks.check_cells(table, np.isinf(array), "is not finite")
        table = pd.DataFrame(array, table.index, table.columns, float)
        if not self.harmonization:
            return table[regions], scans.info
        if not scans.harmonization:
            indices = self.harmonization.find_indices(scans.info)
            table = self.harmonization.convert_values(table, indices)
        return table[regions], scans.info[[]]

    def replace_fields(self, **changes: Any) -> "Model":
        """Return a `Model`, without any fitted scans, in which `changes` replace those fields."""
        current = {field.name: getattr(self, field.name) for field in fields(Model)}
        return Model(**current | changes)


def get_events_and_atlas(
    model: Model | pd.DataFrame, atlas: Atlas | None
) -> tuple[pd.DataFrame, Atlas]:
    """Return the events and the atlas of a model, or of a table of events. `atlas` overrides."""
    if isinstance(model, Model):
        return model.events, atlas or model.atlas
    return model, resolve_atlas(model, atlas)


def load(path: str | Path) -> Model:
    """Open a model that `Model.save` or the command wrote.

    Parameters
    ----------
    path
        A model.json of this or any earlier release.

    Returns
    -------
    Model
        It stages scans and draws its order, but holds none of the fitted scans.
    """
    return Model(**vars(read_model(Path(path))))

"""Find the epicentres, and test whether the order follows a connectome."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.atlas.centroids import compute_centroids
from fastebm_neuro.atlas.desikan import resolve_atlas
from fastebm_neuro.estimators.connectomes import (
    DISTANCE_LABEL,
    drop_isolated_regions,
    prepare_connectomes,
)
from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.estimators.model import Model
from fastebm_neuro.estimators.regional_timing import (
    RegionalTiming,
    find_person_epicentres,
    locate_regions,
)
from fastebm_neuro.estimators.subtypes import FittedSubtypes
from fastebm_neuro.exceptions import InputError, UsageError, format_truncated_list
from fastebm_neuro.models.spread.dynamics import DYNAMICS, fit_map
from fastebm_neuro.models.spread.inference import Geometry, SpreadModel
from fastebm_neuro.utils.parallel import limit_blas_threads

log = logging.getLogger(__name__)

N_RESAMPLES = 500
MIN_EVENTS = 8  # distinct times of reached regions
NULL_COUNT_RANGE = (20, 100_000)


@dataclass(frozen=True, eq=False, repr=False)
class Spread:
    """The result of `fit_spread`. Times are in disease time, from about 0 to 1.

    Attributes
    ----------
    epicentres
        By candidate, the likeliest first: its bootstrap `probability`, and the `r_squared` of the
        timing. A name without a hemisphere, such as ctx-entorhinal, is bilateral.
    networks
        For distance alone, and for each connectome beside distance: the `epicentre`, `r_squared`,
        `held_out_r_squared`, `best_probability` among the connectomes, and the p-values.
    regions
        By region, under the best network: the `observed` and `predicted` time, and the `residual`.
        A region that is not reached has no observed time.
    dynamics
        Network diffusion and Fisher-KPP fitted to the regional map, on each network.
    subtypes
        Each subtype's `epicentres`, by label.
    people
        By fitted scan past stage 0: its three earliest regions. Empty without the fitted scans.
    """

    epicentres: pd.DataFrame
    networks: pd.DataFrame
    regions: pd.DataFrame
    dynamics: pd.DataFrame
    atlas: Atlas
    subtypes: dict[int, pd.DataFrame] = field(default_factory=dict)
    people: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def p_value(self) -> float:
        """The p-value of the best connectome's gain over distance; NaN without a connectome."""
        return float(self.networks["p_value"].min())

    def __repr__(self) -> str:
        p_value_text = "" if np.isnan(self.p_value) else f", connectome p = {self.p_value:.2g}"
        return f"<spread from {self.epicentres.index[0]}{p_value_text}>"


def fit_spread(
    model: Model | pd.Series,
    connectome: pd.DataFrame | Mapping[str, pd.DataFrame] | None = None,
    *,
    n_nulls: int = 1000,
    atlas: Atlas | None = None,
    seed: int = 0,
) -> Spread:
    """Rank the candidate epicentres, and test whether a connectome explains the order.

    Parameters
    ----------
    model
        A model of regions, or a map by region name in which higher values count as earlier.
    connectome
        A square table of connection strengths with region names, or several by label. Without
        one, the regions' distances alone are used.
    n_nulls
        The number of draws from each null model.
    atlas
        The atlas of a map's regions. By default, the model's or the built-in one.
    seed
        The random seed.

    Returns
    -------
    Spread
        With `epicentres`, `p_value` and the fit of each network.
    """
    _check_arguments(model, n_nulls)
    rng = np.random.default_rng(seed)
    if isinstance(model, pd.Series):
        atlas = resolve_atlas(model, atlas)
        timing = RegionalTiming.from_map(model, atlas, N_RESAMPLES)
        features = locate_regions(timing.times.index, atlas)
    else:
        atlas = atlas or model.atlas
        features = locate_regions(model.events.index, atlas)
        timing = _build_timing(model, None, rng)
    unused = timing.times.index.difference(features, sort=False)
    if len(unused):
        log.warning(
            "Excluded from the analysis of spread, as not atlas regions: %s.",
            format_truncated_list(unused, 4),
        )
    connectomes = drop_isolated_regions(prepare_connectomes(connectome, features.index, atlas))
    for matrix in connectomes.values():
        features = features[matrix.index]
    geometry, candidates = _build_geometry(features, atlas)
    timing = timing.select_regions(features)
    # A Bayesian bootstrap of the regions, since the model's misfit limits the epicentre most
    weights = rng.exponential(size=(N_RESAMPLES, geometry.pairs.max() + 1))[:, geometry.pairs]

    with limit_blas_threads():
        fits = _fit_networks(geometry, timing, connectomes)
        networks = _tabulate_networks(fits, timing, weights, n_nulls, rng)
        best_seeds = [spread_model.fit.best_seeds[0] for spread_model in fits.values()]
        networks.insert(0, "epicentre", candidates[best_seeds].tolist())
        best_label = max(connectomes or fits, key=lambda label: fits[label].fit.log_likelihood[0])
        subtypes = {}
        for label in [] if isinstance(model, pd.Series) else model.subtypes:
            subtype_timing = _build_timing(model, label, rng).select_regions(features)
            try:
                fit = _fit_networks(geometry, subtype_timing, connectomes)[best_label]
            except InputError as error:
                log.warning("Subtype %d has no epicentres. %s", label, error)
                continue
            subtypes[label] = _rank_epicentres(fit, subtype_timing, weights, candidates)
        people = pd.DataFrame()
        if isinstance(model, FittedModel):
            people = find_person_epicentres(model, pd.Index(features.unique()))
        return Spread(
            epicentres=_rank_epicentres(fits[best_label], timing, weights, candidates),
            networks=networks,
            regions=_tabulate_regions(fits[best_label], features.index),
            dynamics=_fit_dynamics(fits, timing.burden.to_numpy(float), candidates),
            atlas=atlas,
            subtypes=subtypes,
            people=people,
        )


def _check_arguments(model: Any, n_nulls: Any) -> None:
    if not isinstance(model, Model | pd.Series):
        raise UsageError(
            f"model takes a model or a Series by region name, not {type(model).__name__}."
        )
    low, high = NULL_COUNT_RANGE
    if not (isinstance(n_nulls, Integral) and low <= int(n_nulls) <= high):
        raise UsageError(f"n_nulls takes a whole number from {low} to {high:,}, not {n_nulls!r}.")


def _build_timing(model: Any, subtype: int | None, rng: np.random.Generator) -> RegionalTiming:
    if subtype and isinstance(model, FittedSubtypes):
        return RegionalTiming.from_fit(model.models[subtype], N_RESAMPLES, rng)
    if isinstance(model, FittedModel) and model.order:
        return RegionalTiming.from_fit(model, N_RESAMPLES, rng)
    events = model.subtypes[subtype] if subtype else model.events
    return RegionalTiming.from_events(events, N_RESAMPLES)


def _build_geometry(features: pd.Series, atlas: Atlas) -> tuple[Geometry, pd.Index]:
    """Also name the candidates: each bilateral pair, and each region that is a feature."""
    regions = features.index
    bilateral_names = atlas.get_attribute(regions, "bilateral_name")
    bilateral = pd.get_dummies(bilateral_names).T
    one_sided = pd.DataFrame(np.eye(len(regions), dtype=bool), regions, regions)
    seeds = pd.concat([bilateral[bilateral.sum(axis=1) > 1], one_sided[features == regions]])
    centroids = compute_centroids(atlas).loc[regions].to_numpy()
    geometry = Geometry(centroids, pd.factorize(bilateral_names)[0], seeds.to_numpy(float))
    return geometry, seeds.index.rename("name")


def _fit_networks(
    geometry: Geometry, timing: RegionalTiming, connectomes: dict[str, pd.DataFrame]
) -> dict[str, SpreadModel]:
    times = timing.times.to_numpy(float)
    event_count = len(np.unique(times[np.isfinite(times)]))
    if event_count < MIN_EVENTS:
        raise InputError(
            f"Spread needs {MIN_EVENTS} reached regions with distinct times, and there are "
            f"{event_count}. Read the first regions of the order instead."
        )
    baseline = SpreadModel.from_distance(geometry, times)
    fits = {
        label: baseline.add_connectome(matrix.to_numpy()) for label, matrix in connectomes.items()
    }
    return {DISTANCE_LABEL: baseline} | fits


def _tabulate_networks(
    fits: dict[str, SpreadModel],
    timing: RegionalTiming,
    weights: np.ndarray,
    n_nulls: int,
    rng: np.random.Generator,
) -> pd.DataFrame:
    columns = ["best_probability", "p_rewired", "p_smooth", "p_value"]
    table = pd.DataFrame(np.nan, pd.Index(list(fits), name="network"), columns)
    table.insert(0, "r_squared", [model.fit.r_squared.max() for model in fits.values()])
    held_out_r_squared = [model.compute_held_out_r_squared() for model in fits.values()]
    table.insert(1, "held_out_r_squared", held_out_r_squared)
    labels = table.index[1:]
    for label in labels:
        p_values = fits[label].compute_p_values(n_nulls, rng)
        table.loc[label, columns[1:]] = [*p_values, min(max(p_values) * len(labels), 1)]
    if len(labels) > 1:
        errors = timing.errors.to_numpy().T
        scores = np.array(
            [fits[label].fit_resamples(errors, weights).log_likelihood for label in labels]
        )
        is_best = scores >= scores.max(axis=0) - 1e-3
        table.loc[labels, "best_probability"] = (is_best / is_best.sum(axis=0)).mean(axis=1)
    return table


def _rank_epicentres(
    model: SpreadModel, timing: RegionalTiming, weights: np.ndarray, candidates: pd.Index
) -> pd.DataFrame:
    best_seeds = model.fit_resamples(timing.errors.to_numpy().T, weights).best_seeds
    probability = np.bincount(best_seeds, minlength=len(candidates)) / len(best_seeds)
    table = pd.DataFrame(
        {"probability": probability, "r_squared": model.fit.r_squared[0]}, candidates
    )
    return table.sort_values(["probability", "r_squared"], ascending=False, kind="stable")


def _tabulate_regions(model: SpreadModel, regions: pd.Index) -> pd.DataFrame:
    predicted = model.fit.predicted[0]
    columns = {
        "observed": np.where(np.isinf(model.times), np.nan, model.times),
        "predicted": predicted,
        "residual": model.compute_residuals(predicted),
    }
    return pd.DataFrame(columns, regions.rename("name")).sort_values(["observed", "predicted"])


def _fit_dynamics(
    fits: dict[str, SpreadModel], burden: np.ndarray, candidates: pd.Index
) -> pd.DataFrame:
    rows = []
    for label, model in fits.items():
        geometry = model.geometry
        for name, simulate in DYNAMICS.items():
            fit = fit_map(burden, simulate(model.network, geometry.seeds), geometry.folds)
            rows.append((label, name, candidates[fit.seed], fit.r_squared, fit.held_out_r_squared))
    columns = ["network", "dynamics", "epicentre", "r_squared", "held_out_r_squared"]
    return pd.DataFrame(rows, columns=columns).set_index("network")

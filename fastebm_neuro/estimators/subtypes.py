"""Find subtypes in memory. The command calls the same function."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.data.scans import MIN_GROUP_SIZE
from fastebm_neuro.estimators.arguments import (
    INHERIT,
    get_settings,
    pop_fit_keywords,
    resolve_fit_settings,
)
from fastebm_neuro.estimators.fit import check_size, fit_order
from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.exceptions import InputError
from fastebm_neuro.models.ebm.clustering import find_clusters
from fastebm_neuro.models.ebm.densities import find_informative_scans
from fastebm_neuro.models.ebm.fit import estimate_mallows_spread, initialize_sampler
from fastebm_neuro.models.methods import METHODS, SUBTYPE_METHOD
from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.ordering_result import Diagnostics
from fastebm_neuro.models.progression.e_step import run_e_step
from fastebm_neuro.models.progression.em import State, TrainingSet
from fastebm_neuro.models.progression.fit import compute_scores, finish_fit, rank_events, start_fit
from fastebm_neuro.models.progression.staging import Stager
from fastebm_neuro.models.progression.subtypes import (
    Candidate,
    choose_count,
    compute_profiles,
    search_subtypes,
    start_subtypes,
)
from fastebm_neuro.models.resampling import get_evenly_spaced_indices
from fastebm_neuro.utils.parallel import limit_blas_threads

log = logging.getLogger(__name__)

MIN_AFFECTED_SCANS = 30
N_CHAINS = 4  # of the Dirichlet process
MAX_CLUSTERED_SCANS = 1500


class FittedSubtypes(FittedModel):
    """The result of `fit_subtypes`. `events` is the whole cohort's order.

    `scans` and `stage` add each scan's subtype.

    Attributes
    ----------
    models
        Each subtype's model, by label. Labels start at 1, in order of decreasing size.
    counts
        The evidence for each number of subtypes.
    """

    def __init__(
        self,
        whole: FittedModel,
        state: State | None,
        counts: pd.DataFrame,
        method: str,
        diagnostics: Diagnostics,
    ) -> None:
        super().__init__(whole.preprocessed, whole.ordering, whole.options)
        self.counts = counts
        self.models: dict[int, FittedModel] = {}
        self.settings = whole.settings | {"subtyping": method}
        self.diagnostics = whole.diagnostics | diagnostics
        self._whole = whole
        self.subtype_progression = state and _sort_subtypes(state, whole)
        if self.subtype_progression:
            directions = self.preprocessed.feature_selection.directions
            stager = Stager.from_state(self.subtype_progression, directions)
            self.stager = replace(stager, has_subtypes=True)
            self.models = self._build_subtype_models(self.subtype_progression)
        self.subtypes = {label: model.events for label, model in self.models.items()}

    @property
    def progression(self) -> State:
        return self._whole.progression

    def _build_subtype_models(self, state: State) -> dict[int, FittedModel]:
        """A subtype's scans are its members, the controls and those without a subtype."""
        data = self.preprocessed
        labels = self.staging_result.table["subtype"].to_numpy()[data.row_indices]
        options = replace(self.options, method=SUBTYPE_METHOD, as_published=False)
        models = {}
        for index in range(state.parameters.n_subtypes):
            subtype = state.select_subtypes([index])
            has_event = np.isfinite(subtype.parameters.event_times[0])
            is_member = np.isnan(labels) | (labels == index + 1) | data.is_control
            members = data.select_rows(np.flatnonzero(is_member), has_event)
            scores = compute_scores(subtype, members.feature_selection.z)
            ordering = rank_events(subtype, options, scores).expand_features(has_event)
            if self.ordering.mallows_spread is not None:
                spread = estimate_mallows_spread(members.feature_selection, self.options)
                ordering = replace(ordering, mallows_spread=spread)
            models[index + 1] = FittedModel(members, ordering, options)
        return models

    def build_summary(self) -> pd.DataFrame:
        """By subtype: its size, its share of the participants with a subtype, and median stage."""
        groups = self.scans.groupby("subtype")
        table = groups.agg(
            people=("stage", "size"),
            stage=("stage", "median"),
            subtype_probability=("subtype_probability", "mean"),
        )
        table = table.reindex(list(self.models)).fillna({"people": 0})
        table.loc[table["people"] < MIN_GROUP_SIZE, ["stage", "subtype_probability"]] = np.nan
        return table.assign(share=table["people"] / max(table["people"].sum(), 1))


def fit_subtypes(
    values: Any,
    is_control: Any = None,
    covariates: Any = None,
    *,
    method: str = INHERIT,
    subtypes: int | str = INHERIT,
    n_jobs: int | None = INHERIT,
    **options: Any,
) -> FittedSubtypes:
    """Find groups of people with different orders.

    Parameters
    ----------
    values, is_control, covariates, n_jobs, **options
        As for `fit`.
    method
        "dirichlet" infers clusters and their number with a Dirichlet process. Any other method of
        `fit` gives the whole cohort's order, and the progression model gives the subtypes.
    subtypes
        Their number, or "auto" to choose it on held-out people. Fewer are returned if some
        would be empty. By default, the value in the settings of `values`, or else "auto".

    Returns
    -------
    FittedSubtypes
        With each subtype's order in `ranks` and `models`, and each scan's subtype in `scans`.
    """
    keywords = pop_fit_keywords(options) | {"method": method, "n_jobs": n_jobs}
    if subtypes is not INHERIT:
        keywords["subtypes"] = str(subtypes)
    settings = resolve_fit_settings(get_settings(values), keywords)
    method = settings.method
    is_dirichlet = METHODS[method].finds_subtypes
    check_size(values, method, subtypes=True)
    fit_options = replace(settings.fit_options, method="mallows" if is_dirichlet else method)
    whole = fit_order(values, is_control, covariates, fit_options, **options)
    selection = whole.preprocessed.feature_selection
    if selection.is_selected.sum() < 2:
        return FittedSubtypes(whole, None, pd.DataFrame(), method, {})
    affected_count = selection.is_affected.sum()
    if affected_count < MIN_AFFECTED_SCANS:
        raise InputError(
            f"{affected_count} of {len(selection.z)} scans are affected. Subtypes need at least "
            f"{MIN_AFFECTED_SCANS} that are. Fit one order instead."
        )
    requested = None if settings.subtypes in (None, "auto") else int(str(settings.subtypes))
    rng = np.random.default_rng(whole.options.seed)
    data = TrainingSet.from_selection(selection)
    initial = start_fit(selection, whole.options)[0]
    diagnostics = Diagnostics()
    with limit_blas_threads():
        candidates = search_subtypes(initial, data, requested, rng)
        count, counts = choose_count(candidates)
        if requested:
            count = _limit_requested_count(candidates, count)
        state = candidates[count - 1].state
        if is_dirichlet:
            state, counts, diagnostics = _fit_dirichlet_process(whole, initial, candidates, rng)
        state = finish_fit(state, data, rng)
    return FittedSubtypes(whole, state, pd.DataFrame(counts), method, diagnostics)


def _limit_requested_count(candidates: list[Candidate], supported_count: int) -> int:
    """Return the largest number of subtypes of which none is empty."""
    count = max(
        number for number, fit in enumerate(candidates, 1) if fit.is_populated or number < 2
    )
    if count < len(candidates):
        log.warning(
            "%d subtypes were requested, and the data hold %d. Any more would be empty.",
            len(candidates),
            count,
        )
    if supported_count < count:
        log.warning("Held-out people support only %d of the %d subtypes.", supported_count, count)
    return count


def _fit_dirichlet_process(
    whole: FittedModel, initial: State, candidates: list[Candidate], rng: np.random.Generator
) -> tuple[State, dict[str, list[float]], Diagnostics]:
    """Start the chains from the `candidates`, and then start a subtype from each cluster."""
    selection = whole.preprocessed.feature_selection
    ratios = initialize_sampler(selection, whole.options, "gmm")[1].log_ratios
    rows = np.flatnonzero(find_informative_scans(ratios) & selection.is_affected)
    rows = rows[get_evenly_spaced_indices(len(rows), MAX_CLUSTERED_SCANS)]
    scans = Observations.from_scans(selection.z[rows])
    # With many events, the sampler merges clusters but hardly ever splits one.
    starts = [
        run_e_step(candidate.state.parameters, scans, 2).subtype_probability.argmax(axis=1)
        for candidate in candidates[-2:]
    ]
    options = whole.options
    clusters = find_clusters(
        ratios[rows], (starts * N_CHAINS)[:N_CHAINS], options.draws, rng, options.n_jobs
    )
    profiles = compute_profiles(initial, selection.z[rows])
    data = TrainingSet.from_selection(selection)
    state = start_subtypes(initial, profiles, clusters.probability, data, rng)
    return state, clusters.counts, clusters.diagnostics


def _sort_subtypes(state: State, whole: FittedModel) -> State:
    """Order the subtypes by decreasing number of assigned scans."""
    data = whole.preprocessed
    stager = replace(Stager.from_state(state, data.feature_selection.directions), has_subtypes=True)
    noise_ratios = whole.get_noise_ratios(data.scans)[data.row_indices]
    labels = stager.stage(data.z, noise_ratios).assign_subtypes()
    sizes = (labels[:, None] == 1 + np.arange(state.parameters.n_subtypes)).sum(axis=0)
    return state.select_subtypes(np.argsort(-sizes, kind="stable").tolist())

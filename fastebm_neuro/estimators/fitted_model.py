"""A model together with the scans that it was fitted to."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from fastebm_neuro.estimators.arguments import get_settings
from fastebm_neuro.estimators.event_table import is_order_uncertain, select_reached
from fastebm_neuro.estimators.model import Model
from fastebm_neuro.estimators.staging_result import StagingResult
from fastebm_neuro.estimators.summaries import compute_contrasts, compute_trajectories
from fastebm_neuro.estimators.tau_summaries import learn_cutoffs, override_cutoffs
from fastebm_neuro.exceptions import UsageError
from fastebm_neuro.io.model_schema.schema import TrainingMetadata
from fastebm_neuro.models.faint_events import allow_faint_events
from fastebm_neuro.models.methods import METHODS
from fastebm_neuro.models.options import FitOptions
from fastebm_neuro.models.ordering_result import OrderingResult
from fastebm_neuro.models.progression.em import State
from fastebm_neuro.models.progression.fit import fit_one_order, rank_events, start_fit
from fastebm_neuro.models.progression.staging import Stager
from fastebm_neuro.models.resampling import get_evenly_spaced_indices
from fastebm_neuro.preprocessing.covariate_effects import tabulate_covariate_effects
from fastebm_neuro.preprocessing.pipeline import PreprocessedData

MAX_TABULATED_RANKS = 2000
MAX_TRAJECTORIES = 400
MAX_MODELLED_FEATURES = 1000  # of more, the progression model takes a sample
N_SAMPLED_FEATURES = 200


class FittedModel(Model):
    """The result of `fit`: a `Model` that also holds the fitted scans, and tables of them."""

    def __init__(
        self, preprocessed: PreprocessedData, ordering: OrderingResult, options: FitOptions
    ) -> None:
        # The dataclass's __init__ is not called, since `stager` is computed on first use.
        self.preprocessed = preprocessed
        self.ordering = ordering
        self.options = options
        self.events = preprocessed.to_feature_frame(
            ordering.summarize_ranks() | {"reached": preprocessed.feature_selection.is_selected}
        )
        self.settings = options.to_settings_dict()
        self.diagnostics = ordering.diagnostics
        self.data = _build_training_metadata(preprocessed)
        self.adjustment = preprocessed.adjustment
        self.subtypes = {}
        self.clock_parameters = {}
        self.stored_atlas = preprocessed.scans.atlas
        self.harmonization = preprocessed.scans.harmonization
        self.__post_init__()

    @cached_property
    def progression(self) -> State:
        """The progression model of one order. It is fitted on first use, as FastEBM needs none."""
        if self.ordering.progression:
            return self.ordering.progression
        selection = self.preprocessed.feature_selection
        if self._modelled_columns is not None:
            selection = selection.select_features(self._modelled_columns)
        return fit_one_order(start_fit(selection, self.options)[0], selection, self.options.seed)

    @cached_property
    def _modelled_columns(self) -> np.ndarray | None:
        """Of very many features, a sample that is evenly spaced in rank; otherwise None."""
        is_selected = self.preprocessed.feature_selection.is_selected
        if len(is_selected) <= MAX_MODELLED_FEATURES or self.ordering.progression:
            return None
        ranks = np.where(is_selected, self.ordering.ranks.compute_mean(), np.nan)
        count = max(is_selected.sum(), N_SAMPLED_FEATURES)
        by_rank = np.argsort(ranks, kind="stable")
        return np.sort(by_rank[get_evenly_spaced_indices(count, N_SAMPLED_FEATURES)])

    @cached_property
    def stager(self) -> Stager:  # type: ignore[override]
        selection = self.preprocessed.feature_selection
        columns = self._modelled_columns
        if columns is None:
            return Stager.from_state(self.progression, selection.directions)
        stager = Stager.from_state(self.progression, selection.directions[columns])
        return replace(stager, last_stage=int(selection.is_selected.sum()), columns=columns)

    @cached_property
    def tau_cutoffs(self) -> dict[str, float]:  # type: ignore[override]
        """The cut-offs from the unaffected controls, or from the settings of the scans."""
        data = self.preprocessed
        if self._tau_regions.empty:
            return {}
        cutoffs = learn_cutoffs(
            *self._get_tau_inputs(data.scans.select_rows(data.row_indices)),
            data.feature_selection.is_normal,
            is_stated_suvr="measure" in self.data,
        )
        overrides = get_settings(data.scans).tau_cutoffs
        return cutoffs and override_cutoffs(cutoffs, overrides, self._tau_regions)

    @cached_property
    def tau_summaries(self) -> pd.DataFrame:
        """`compute_tau_summaries` of the scans that `fit` received, in their order."""
        return self.compute_tau_summaries(self.preprocessed.scans)

    def compute_refined_ranks(self) -> pd.DataFrame:
        """By feature: `rank`, `rank_low` and `rank_high` as the method `refined` gives them.

        They are missing for a feature that is not reached, and if there are over 1,000 features.
        """
        columns = ["rank", "rank_low", "rank_high"]
        if self._modelled_columns is not None or not self.order:
            return pd.DataFrame(np.nan, self.events.index, columns)
        ordering = rank_events(self.progression, self.options, self.ordering.scores)
        selection = self.preprocessed.feature_selection
        ordering = ordering.expand_features(selection.is_selected)
        ordering = allow_faint_events(ordering, selection, self.options.seed)
        table = self.preprocessed.to_feature_frame(ordering.summarize_ranks())
        return table[columns].where(self.events["reached"], axis=0)

    @cached_property
    def staging_result(self) -> StagingResult:
        """The stages of the scans that `fit` received, in their order."""
        data = self.preprocessed
        stages = self.stager.stage(data.z, self.get_noise_ratios(data.scans)[data.row_indices])
        results = [
            StagingResult.from_stages(stages, self.label_features, pd.Index(data.row_indices))
        ]
        excluded_rows = np.flatnonzero(~data.is_fitted)
        if len(excluded_rows):
            excluded = self.stage_scans(data.scans.select_rows(excluded_rows))
            results.append(excluded.relabel_rows(excluded_rows))
        return StagingResult.concatenate(results).relabel_rows(data.values.index)

    @cached_property
    def scans(self) -> pd.DataFrame:
        """Each scan's `score` (0 to 1; NaN if not fitted), and the columns of `stage`."""
        scores = self.preprocessed.to_scan_frame(self.ordering.scores)[0]
        table = self.staging_result.table.copy()
        table.insert(0, "score", scores.to_numpy())
        return table

    @property
    def left_out(self) -> pd.Index:
        """The labels of the scans that were not fitted, as they fit no stage or have no link."""
        return self.preprocessed.values.index[~self.preprocessed.is_fitted]

    @property
    def zscores(self) -> pd.DataFrame:
        """The adjusted values in SDs of the controls, shape (n_scans, n_features)."""
        return self.preprocessed.get_zscores(self.preprocessed.values.columns)

    @property
    def groups(self) -> pd.DataFrame:
        """Each merged feature's `group`, that group's mean `correlation`, and its `loading`."""
        rows = [
            (self.adjustment.features[member], number, group.correlation, loading)
            for number, group in enumerate(self.ordering.merged_groups, 1)
            for member, loading in zip(group.members, group.loadings, strict=True)
        ]
        return pd.DataFrame(rows, columns=["name", "group", "correlation", "loading"])

    def positional_variance(self, *, resampled: bool = False) -> pd.DataFrame:
        """Tabulate how often each reached feature takes each rank.

        Parameters
        ----------
        resampled
            Count over resamples of participants, and not over the method's draws.

        Returns
        -------
        DataFrame
            Proportions, with a row for each feature and a column for each rank.
        """
        samples = self.ordering.resampled_ranks if resampled else self.ordering.ranks
        if samples is None:
            raise UsageError("This model has no resamples. Fit it with resamples above 0.")
        feature_count = len(self.events)
        if feature_count > MAX_TABULATED_RANKS:
            raise UsageError(
                f"Positional variance is limited to {MAX_TABULATED_RANKS} features, and this "
                f"model has {feature_count}."
            )
        table = self.preprocessed.to_feature_frame(samples.compute_rank_probabilities())
        table = table.loc[select_reached(self.ranked).index]
        table = table.set_axis(pd.RangeIndex(1, feature_count + 1, name="rank"), axis=1)
        method = METHODS[self.settings["method"]]
        description = method.interval_description if resampled else method.sample_description
        table.attrs["kind"] = description
        return self._attach_plot_attrs(table)

    def trajectories(self) -> pd.DataFrame:
        """Tabulate each reached feature by bin of score, as z-scores and in its units (value_*)."""
        data = self.preprocessed
        events = select_reached(self.ranked)
        events = events.iloc[get_evenly_spaced_indices(len(events), MAX_TRAJECTORIES)]
        scores = data.to_scan_frame(self.ordering.scores * data.feature_selection.is_affected)[0]
        z = data.get_zscores(events.index)[data.is_fitted]
        table = compute_trajectories(z, scores.dropna(), events)
        units = np.column_stack([self.adjustment.coefficients[0], self.adjustment.scale])
        intercept, scale = data.to_feature_frame(units).loc[table["name"]].to_numpy().T
        for column in ("mean", "lower_quartile", "upper_quartile"):
            table[f"value_{column}"] = intercept + scale * table[column]
        table.attrs["measure"] = self.data.get("measure")
        return self._attach_plot_attrs(table)

    def stage_posteriors(self) -> pd.DataFrame | None:
        """For gmm, kde and mallows: (n_scans, n_stages) posteriors under the method's densities."""
        posteriors = self.ordering.stage_posteriors
        if posteriors is None:
            return None
        return self.preprocessed.to_scan_frame(posteriors).rename_axis(columns="stage")

    def spread(self) -> pd.DataFrame | None:
        """For mallows, by rank: the spread `theta`, and the mean number of skipped events."""
        spread = self.ordering.mallows_spread
        if spread is None:
            return None
        ranks = pd.RangeIndex(1, len(spread) + 1, name="rank")
        table = pd.DataFrame(spread, ranks, ["theta", "skip", "skip_low", "skip_high"])
        return self._attach_plot_attrs(table)

    def changes(self) -> pd.DataFrame:
        """By feature: the contrast of patients with controls, and the stated `direction`."""
        data = self.preprocessed
        columns = compute_contrasts(data.z, data.is_control, data.design.shape[1] - 1)
        columns["direction"] = data.feature_selection.stated_directions
        columns["rise_q_value"] = data.feature_selection.q_values
        return data.to_feature_frame(columns).loc[self.ranked.index]

    def covariate_effects(self) -> pd.DataFrame:
        """Tabulate each covariate's effect on each feature in the controls, with its 95% CI."""
        data = self.preprocessed
        return tabulate_covariate_effects(
            self.adjustment.select_terms(self.adjustment.is_fixed_effect),
            data.z[data.is_control],
            data.design[data.is_control],
            np.argsort(data.column_indices),
        )

    def _attach_plot_attrs(self, table: pd.DataFrame) -> pd.DataFrame:
        """Add to `table.attrs` what a plot needs and cannot infer from the table."""
        table.attrs["is_order_uncertain"] = is_order_uncertain(self.events)
        return self.attach_atlas(table)


def _build_training_metadata(data: PreprocessedData) -> TrainingMetadata:
    control_count = int(data.is_control.sum())
    fitted_count = len(data.row_indices)
    metadata = TrainingMetadata(
        controls=control_count,
        patients=fitted_count - control_count,
        **data.scans.effective_metadata,
    )
    if fitted_count < len(data.values):
        metadata["left_out"] = len(data.values) - fitted_count
    return metadata

"""The part of a model that stages scans. Timelines and calibration build on it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.atlas.desikan import infer_atlas
from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data import input_checks as checks
from fastebm_neuro.data.scans import Scans
from fastebm_neuro.estimators.arguments import parse_assumptions
from fastebm_neuro.estimators.crossing_times import get_modelled_features, tabulate_crossing_times
from fastebm_neuro.estimators.staging_result import StagingResult, name_pattern_columns
from fastebm_neuro.exceptions import (
    InputError,
    format_suggestion,
    format_truncated_list,
)
from fastebm_neuro.io.model_schema.file import write_model
from fastebm_neuro.io.model_schema.schema import ModelContent
from fastebm_neuro.models.methods import SUBTYPE_METHOD
from fastebm_neuro.preprocessing.compatibility import check_comparable
from fastebm_neuro.preprocessing.covariates import build_design_with_errors

log = logging.getLogger(__name__)


@dataclass(eq=False, repr=False)
class StagingModel(ModelContent):
    """The labelled order and the staging methods of `Model`."""

    def __post_init__(self) -> None:
        for events in [self.events, *self.subtypes.values()]:
            is_subtype = events is not self.events
            events.attrs["method"] = SUBTYPE_METHOD if is_subtype else self.settings["method"]
            events.attrs["as_published"] = self.settings["as_published"]
            self.attach_atlas(events)

    def attach_atlas(self, table: pd.DataFrame) -> pd.DataFrame:
        """Put a custom atlas in `table.attrs`, since a plot cannot infer it from the names."""
        if self.stored_atlas and not self.stored_atlas.is_builtin:
            table.attrs["atlas"] = self.stored_atlas
        return table

    @cached_property
    def atlas(self) -> Atlas:
        """The atlas whose parcels are the features."""
        return self.stored_atlas or infer_atlas(self.events.index)

    @property
    def order(self) -> list[Any]:
        """The features, earliest first. Empty if none is reached, since there is then no order."""
        return self.ranked.index.tolist() if self.events["reached"].any() else []

    @property
    def ranked(self) -> pd.DataFrame:
        """`events`, earliest first."""
        return self.events.iloc[np.lexsort([self.events.index.map(str), self.events["rank"]])]

    @property
    def tracers(self) -> list[str]:
        """The tracers that the model can stage."""
        if self.harmonization:
            return self.harmonization.tracers
        return [self.data["tracer"]] if "tracer" in self.data else []

    @property
    def sources(self) -> pd.DataFrame:
        """For a pooled or calibrated model, each source compared with the reference."""
        return self.harmonization.build_summary() if self.harmonization else pd.DataFrame()

    @property
    def ranks(self) -> pd.DataFrame:
        """Each feature's rank in each subtype."""
        return pd.DataFrame({label: events["rank"] for label, events in self.subtypes.items()})

    def stage(
        self,
        values: Any,
        covariates: Any = None,
        *,
        tracer: Any = None,
        cohort: Any = None,
        measure: str | None = None,
        assume_comparable: Sequence[str] = (),
    ) -> pd.DataFrame:
        """Stage scans from their raw values. Nothing is refitted, so each is staged by itself.

        Parameters
        ----------
        values
            `Scans`, or a frame or array. Columns are matched by name, and may be absent or hold
            NaN. The other arguments fill in what `Scans` lack, and must not contradict them.
        covariates
            Those that the model adjusts for.
        tracer, measure
            Those of `values`. One that differs from the model's is refused. `tracer` may have a
            label for each scan.
        cohort
            For a pooled or calibrated model, whose link to use, if not the tracer's default.
        assume_comparable
            Any of tracer, reference, pvc and frames that you know to match the model's.

        Returns
        -------
        DataFrame
            By scan: `stage`, its 95% interval `stage_low` to `stage_high`, `stage_mean`,
            `affected_probability` and `misfit`. A scan with a `flag` gets no stage. A model with
            subtypes adds `subtype` and `subtype_probability`, if the scan determines them.
        """
        scans = self.prepare_scans(values, covariates, tracer, cohort, measure)
        return self.stage_scans(scans, assume_comparable).table

    def stage_probabilities(
        self,
        values: Any,
        covariates: Any = None,
        *,
        tracer: Any = None,
        cohort: Any = None,
        measure: str | None = None,
        assume_comparable: Sequence[str] = (),
    ) -> pd.DataFrame:
        """Compute each scan's probability of each stage.

        Parameters
        ----------
        values, covariates, tracer, cohort, measure, assume_comparable
            As for `stage`.

        Returns
        -------
        DataFrame
            A row for each scan, and a column for each stage from 0.
        """
        scans = self.prepare_scans(values, covariates, tracer, cohort, measure)
        return self.stage_scans(scans, assume_comparable).probabilities

    def predict_event_probabilities(
        self, values: Any, covariates: Any = None, **options: Any
    ) -> pd.DataFrame:
        """Compute the probability that each scan has passed each event. `stage` counts them.

        Parameters
        ----------
        values, covariates, **options
            As for `stage`.

        Returns
        -------
        DataFrame
            A row for each scan, and a column for each feature. Of over 1,000 features, only the
            200 that the stages rest on are given. A scan with a `flag` is missing.
        """
        return self._stage_values(values, covariates, **options).event_probabilities

    def predict_pattern_scores(
        self, values: Any, covariates: Any = None, **options: Any
    ) -> pd.DataFrame:
        """Score each scan on the continuous `patterns` along which participants differ.

        Parameters
        ----------
        values, covariates, **options
            As for `stage`.

        Returns
        -------
        DataFrame
            A row for each scan, and a column for each pattern. 0 is typical, and most of the
            affected lie within 2 of it. A scan with a `flag`, or probably unaffected, is missing.
        """
        return self._stage_values(values, covariates, **options).pattern_scores

    @property
    def patterns(self) -> pd.DataFrame:
        """The stages by which a score of 1 advances each event, shape (n_features, n_patterns)."""
        leads = self.stager.compute_pattern_leads()
        return self.attach_atlas(self.label_features(leads).T.pipe(name_pattern_columns))

    def compute_crossing_times(self, thresholds: Any, unit: str = "z") -> pd.DataFrame:
        """Find when each feature of a typical participant crosses each threshold.

        Parameters
        ----------
        thresholds
            One or more numbers.
        unit
            "z" for SDs of the unaffected, in the direction of disease; or "raw" for the values'
            units, at the controls' mean covariates.

        Returns
        -------
        DataFrame
            By `subtype` (from 1), `feature` and `threshold`: the disease `time`, on the scale of
            `score`, and its 95% interval `time_low` to `time_high`. A time is missing if the
            feature starts beyond the threshold, or does not reach it.
        """
        return tabulate_crossing_times(self, thresholds, unit)

    def label_features(self, table: np.ndarray) -> pd.DataFrame:
        """Label columns that follow the stager's features, and order them as `events`."""
        frame = pd.DataFrame(table, columns=get_modelled_features(self))
        return frame[self.events.index.intersection(frame.columns, sort=False)]

    def _stage_values(
        self,
        values: Any,
        covariates: Any,
        *,
        tracer: Any = None,
        cohort: Any = None,
        measure: str | None = None,
        assume_comparable: Sequence[str] = (),
    ) -> StagingResult:
        scans = self.prepare_scans(values, covariates, tracer, cohort, measure)
        return self.stage_scans(scans, assume_comparable)

    def stage_scans(self, scans: Scans, assume_comparable: Sequence[str] = ()) -> StagingResult:
        """Check that `scans` are comparable with the fitted ones, and stage them."""
        check_comparable(self.data, self.harmonization, scans, parse_assumptions(assume_comparable))
        z, _, error_reasons = self.adjust_scans(scans)
        stages = self.stager.stage(z, self.get_noise_ratios(scans))
        return StagingResult.from_stages(
            stages, self.label_features, scans.values.index, error_reasons
        )

    def get_noise_ratios(self, scans: Scans) -> np.ndarray:
        """Return the noise SD of each scan's source, as a multiple of the model's."""
        if not self.harmonization:
            return np.ones(len(scans.info))
        return self.harmonization.get_noise_ratios(self.harmonization.find_indices(scans.info))

    def adjust_scans(self, scans: Scans) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the z-scores, the design matrix, and each scan's error reason or None.

        The z-scores have shape (n_scans, n_features), in the order of `adjustment.features`.
        """
        table = self._align_features(scans.values)
        values = checks.to_numeric_array(table)
        checks.check_cells(table, np.isinf(values), "is not finite")
        design, error_reasons = build_design_with_errors(
            self.adjustment.covariates, scans.covariates
        )
        if self.harmonization:
            calibration_indices = self.harmonization.find_indices(scans.info)
            error_reasons[calibration_indices < 0] = "its tracer or cohort was excluded"
            if not scans.harmonization:
                values = self.harmonization.convert_values(table, calibration_indices).to_numpy()
        return self.adjustment.compute_zscores(values, design), design, error_reasons

    def save(self, path: str | Path) -> None:
        """Write the model as JSON, which `load` reads.

        Parameters
        ----------
        path
            The file. An existing one is replaced atomically.
        """
        write_model(Path(path), self)

    def prepare_scans(
        self,
        values: Any,
        covariates: Any,
        tracer: Any,
        cohort: Any = None,
        measure: str | None = None,
    ) -> Scans:
        """Convert the arguments of `stage`, and warn about those that the model cannot use."""
        scans = self._build_scans(values, covariates, tracer, cohort)
        if cohort is not None and not self.harmonization:
            log.warning("cohort has no effect: the model is neither pooled nor calibrated.")
        if not measure:
            return scans
        measure = Settings(measure=str(measure).lower()).measure
        if "measure" not in self.data:
            log.warning("measure cannot be checked: the model does not record its own.")
        return scans.merge_measure(measure)

    def prepare_comparable_scans(
        self,
        values: Any,
        covariates: Any,
        tracer: Any = None,
        cohort: Any = None,
        assume_comparable: Sequence[str] = (),
        measure: str | None = None,
    ) -> Scans:
        """Call `prepare_scans`, and check that the scans are comparable with the fitted ones."""
        scans = self.prepare_scans(values, covariates, tracer, cohort, measure)
        check_comparable(self.data, self.harmonization, scans, parse_assumptions(assume_comparable))
        return scans

    def _build_scans(self, values: Any, covariates: Any, tracer: Any, cohort: Any) -> Scans:
        """Call `Scans.of`. The columns of an array are taken to follow `events`."""
        scans = Scans.of(values, covariates, tracer, cohort)
        if not (self.adjustment.covariates or covariates is None or scans.covariates.empty):
            log.warning("covariates has no effect: the model adjusts for none.")
        if not isinstance(values, pd.DataFrame | Scans):
            column_count = scans.values.shape[1]
            if column_count != len(self.events):
                raise InputError(
                    f"values has {column_count} columns, but the model has {len(self.events)} "
                    "features."
                )
            scans = replace(scans, values=scans.values.set_axis(self.events.index, axis=1))
        return scans

    def _align_features(self, table: pd.DataFrame) -> pd.DataFrame:
        """Select the columns `adjustment.features` by name. An absent one is NaN."""
        names = [str(name) for name in self.adjustment.features]
        table = table.rename(columns=str)
        absent = [name for name in names if name not in table]
        if len(absent) == len(names):
            raise InputError(
                f"values has none of the model's features, such as {absent[0]}"
                f"{format_suggestion(absent[0], table)}. Rename its columns."
            )
        if absent:
            log.warning("Staging without %s.", format_truncated_list(absent))
        return table.reindex(columns=names)

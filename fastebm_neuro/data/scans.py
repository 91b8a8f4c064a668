"""`Scans`, the container that readers return and that selection, fitting and staging take."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.atlas.desikan import infer_atlas
from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data import input_checks as checks
from fastebm_neuro.data.labels import normalize_label, normalize_tracer
from fastebm_neuro.data.metadata import AcquisitionMetadata, build_metadata
from fastebm_neuro.data.sources import Harmonization, Source, get_sources
from fastebm_neuro.exceptions import InputError, UsageError

DIRECTION_BY_MEASURE = {"suvr": 1, "thickness": -1, "volume": -1}  # the sign of change in disease
MAX_SCANS = 200_000
MIN_GROUP_SIZE = 5  # participants behind any statistic in an output that is meant to be shared
# Keys of DataFrame.attrs in `Scans.labelled_values`
METADATA_ATTR = "fastebm-neuro"
MIXED_SOURCES_ATTR = "fastebm-neuro mixed"


@dataclass(frozen=True)
class ReaderOutput:
    """A reader's results besides the features. Most tables have a row per scan."""

    files: list[Path]
    column_roles: list[str]  # a description of each input column that was used
    ignored_cells: pd.DataFrame
    regional_values: pd.DataFrame  # as they were read, before any averaging
    volumes: pd.DataFrame | None
    extra_regions: pd.DataFrame  # regions that are not features, for sensitivity analyses
    clinical: pd.DataFrame  # scores to relate to stage
    demographics: pd.DataFrame  # education, apoe, mmse, cdr_global and cdr_sum_of_boxes
    group_labels: pd.DataFrame  # a column for each name in `Settings.groups`
    unread_tracers: tuple[str, ...] = ()  # whose scans are listed without their values
    marker_visits: pd.DataFrame | None = None  # for the clocks; a row for each value
    outcome_visits: pd.DataFrame | None = None  # likewise, the diagnoses and scores for prognosis

    def filter_rows(self, mask: pd.Series) -> "ReaderOutput":
        """Keep the scans in the boolean `mask`."""
        return replace(
            self,
            regional_values=self.regional_values[mask],
            volumes=None if self.volumes is None else self.volumes[mask],
            extra_regions=self.extra_regions[mask],
            clinical=self.clinical[mask],
            demographics=self.demographics[mask],
            group_labels=self.group_labels[mask],
        )


@dataclass(frozen=True)
class Scans:
    """Feature values, with metadata for each scan and for each feature.

    Attributes
    ----------
    name
        The input's name in messages.
    values, covariates
        Shapes (n_scans, n_features) and (n_scans, n_covariates).
    info
        By scan, as far as known: `person`, `cohort`, `session`, `date`, `tracer`, `site`, `qc`,
        `diagnosis`, `age`, `sex`, `amyloid`, `centiloids`, `RID`, `PTID`, and the meta-temporal
        SUVR by each definition, in the source's own units.
    features
        By feature: its `kind` (region or marker), `measure`, `region`, `reference`, `pvc`, and
        `direction`: 1 if it increases in disease, -1 if it decreases, and 0 if not known.
    metadata
        The acquisition metadata that all sources share.
    covariate_for
        For a covariate that applies only to some features, their names.
    source_metadata
        The complete acquisition metadata of each tracer and cohort.
    harmonization
        The transforms that converted `values` to one scale, if they were pooled.
    settings
        Those with which the scans were read or selected. They give the defaults of a fit.
    """

    name: str
    atlas: Atlas
    values: pd.DataFrame
    covariates: pd.DataFrame
    info: pd.DataFrame
    features: pd.DataFrame
    metadata: AcquisitionMetadata
    covariate_for: dict[str, list[Any]] = field(default_factory=dict)
    reader_output: ReaderOutput | None = None
    source_metadata: dict[Source, AcquisitionMetadata] = field(default_factory=dict)
    harmonization: Harmonization | None = None
    settings: Settings | None = None

    @classmethod
    def of(
        cls, values: Any, covariates: Any = None, tracer: Any = None, cohort: Any = None
    ) -> "Scans":
        """Build `Scans` from frames or arrays, with the metadata that `labelled_values` attached.

        Beside `Scans`, the other arguments fill in what is missing and must not contradict them.
        """
        if isinstance(values, Scans):
            return values._merge_covariates(covariates)._merge_labels(tracer, cohort)
        table = checks.to_frame(values, "values")
        if table.attrs.get(MIXED_SOURCES_ATTR) and tracer is None and cohort is None:
            raise InputError(
                "values mixes tracers or cohorts. Give the Scans or the Cohort itself, or label "
                "each scan with tracer and cohort."
            )
        metadata = build_metadata(**table.attrs.get(METADATA_ATTR, {}))
        stated_tracer = metadata.pop("tracer", None)
        labels = _broadcast_source_labels(
            stated_tracer if tracer is None else tracer, cohort, values
        )
        return cls(
            name="values",
            atlas=infer_atlas(table.columns),
            values=table,
            covariates=checks.to_covariate_frame(covariates, values, table.index),
            info=pd.DataFrame(labels, table.index),
            features=pd.DataFrame({"direction": 0.0}, table.columns),
            metadata=metadata,
        )

    def merge_measure(self, measure: str) -> "Scans":
        """Record `measure`, which must not contradict the one that the scans state."""
        for metadata in [self.metadata, *self.source_metadata.values()]:
            if metadata.get("measure", measure) != measure:
                raise UsageError(
                    f"measure is {measure}, but {self.name} was read as {metadata['measure']}. "
                    "Omit measure, or pass it to read_scans in the settings."
                )
        update = AcquisitionMetadata(measure=measure)
        by_source = {source: items | update for source, items in self.source_metadata.items()}
        return replace(self, metadata=self.metadata | update, source_metadata=by_source)

    def _merge_covariates(self, covariates: Any) -> "Scans":
        if covariates is None:
            return self
        supplied = checks.to_covariate_frame(covariates, self, self.values.index)
        merged = self.covariates.copy()
        names_by_key = {normalize_label(name): name for name in merged}
        if names_by_key and isinstance(supplied.columns, pd.RangeIndex):
            raise UsageError(
                f"covariates has no column names, so it cannot be matched with those of "
                f"{self.name}. Pass a DataFrame, or omit covariates."
            )
        for supplied_name, column in supplied.items():
            name = names_by_key.get(normalize_label(supplied_name), supplied_name)
            if name in merged:
                merged[name] = self._fill_missing(f"covariate {name}", merged[name], column)
            else:
                merged[name] = column
        return replace(self, covariates=merged)

    def _merge_labels(self, tracer: Any, cohort: Any) -> "Scans":
        if tracer is None and cohort is None:
            return self
        stated = self.info.reindex(columns=["tracer", "cohort"]).astype(object)
        info = self.info.copy()
        for name, labels in _broadcast_source_labels(tracer, cohort, self.values).items():
            column = pd.Series(labels, info.index, object)
            info[name] = self._fill_missing(name, stated[name], column, normalize_label)
        renamed_sources = set(zip(get_sources(self.info), get_sources(info), strict=True))
        if self.harmonization and any(old != new for old, new in renamed_sources):
            raise UsageError(
                f"{self.name} is pooled by its own labels, so tracer and cohort cannot be added. "
                "Omit them, or pass them to read_scans in the settings."
            )
        source_metadata = {
            new: self.source_metadata[old]
            for old, new in renamed_sources
            if old in self.source_metadata
        }
        return replace(self, info=info, source_metadata=source_metadata)

    def _fill_missing(
        self,
        name: str,
        stated: pd.Series,
        supplied: pd.Series,
        normalize: Callable[[Any], Any] = lambda value: value,
    ) -> pd.Series:
        """Fill missing values of `stated` from `supplied`. Raise UsageError where they differ."""
        for row in np.flatnonzero(stated.notna() & supplied.notna()):
            if normalize(stated.iat[row]) != normalize(supplied.iat[row]):
                raise UsageError(
                    f"{name} is given as {supplied.iat[row]}, but {self.name} states "
                    f"{stated.iat[row]} for scan {stated.index[row]}. Omit it, or correct the "
                    "input or the settings of read_scans."
                )
        return stated.astype(object).where(stated.notna(), supplied.astype(object)).infer_objects()

    @property
    def tracers(self) -> list[str]:
        return sorted(self.info["tracer"].dropna().unique())

    @property
    def effective_metadata(self) -> AcquisitionMetadata:
        """`metadata` with the only tracer; for pooled scans, with the reference source's items."""
        if self.harmonization:
            reference = self.harmonization.calibrations[0]
            return self.metadata | reference.metadata | build_metadata(tracer=reference.source[0])
        if len(self.tracers) == 1:
            return self.metadata | {"tracer": self.tracers[0]}
        return self.metadata

    @property
    def labelled_values(self) -> pd.DataFrame:
        """`values`, with attrs that carry the metadata to `fit` and `stage`."""
        values = self.values.copy(deep=False)
        source_count = len(get_sources(self.info).unique())
        values.attrs[METADATA_ATTR] = self.effective_metadata
        values.attrs[MIXED_SOURCES_ATTR] = bool(self.harmonization) or source_count > 1
        return values

    @property
    def has_transform(self) -> np.ndarray:
        """By scan: False if pooling excluded its source."""
        if self.harmonization:
            return self.harmonization.find_indices(self.info) >= 0
        return np.ones(len(self.info), bool)

    def get_source_metadata(self, source: Source) -> AcquisitionMetadata:
        return self.source_metadata.get(source, self.metadata)

    def filter_rows(self, mask: pd.Series) -> "Scans":
        """Keep the scans in the boolean `mask`, in `reader_output` too."""
        assert self.reader_output
        reader_output = self.reader_output.filter_rows(mask)
        return replace(self.select_rows(mask.to_numpy()), reader_output=reader_output)

    def select_rows(self, rows: Any) -> "Scans":
        """Select scans by row indices or by a boolean array. `reader_output` is dropped."""
        return replace(
            self,
            values=self.values.iloc[rows],
            covariates=self.covariates.iloc[rows],
            info=self.info.iloc[rows],
            reader_output=None,
        )


def _broadcast_source_labels(tracer: Any, cohort: Any, values: Any) -> dict[str, np.ndarray]:
    return {
        "tracer": _broadcast_labels(tracer, values, "tracer", normalize_tracer),
        "cohort": _broadcast_labels(cohort, values, "cohort", str),
    }


def _broadcast_labels(
    labels: Any, values: Any, parameter: str, normalize: Callable[[Any], str]
) -> np.ndarray:
    """Return a label for each row of `values`, from None, one label, or one label per row."""
    if isinstance(labels, str | None):
        return np.full(len(values), normalize(labels) if labels else None, object)
    aligned_labels = pd.Series(checks.align_rows(labels, values, parameter), dtype=object)
    return aligned_labels.map(normalize, na_action="ignore").to_numpy(object)

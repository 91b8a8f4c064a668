"""Stages and their probabilities, labelled by scan."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.data.exclusions import MISFIT_REASON
from fastebm_neuro.models.stages import Stages

STAGE_QUANTILES = {"stage": 0.5, "stage_low": 0.025, "stage_high": 0.975}


@dataclass(frozen=True)
class StagingResult:
    """The results of `Model.stage` and the other staging methods, for the same scans."""

    table: pd.DataFrame
    probabilities: pd.DataFrame  # (n_scans, n_stages)
    event_probabilities: pd.DataFrame  # (n_scans, n_features)
    pattern_scores: pd.DataFrame  # (n_scans, n_patterns)

    @classmethod
    def from_stages(
        cls,
        stages: Stages,
        label_features: Callable[[np.ndarray], pd.DataFrame],
        index: pd.Index,
        error_reasons: np.ndarray | None = None,
    ) -> "StagingResult":
        """Label `stages`. `error_reasons` holds why each scan could not be adjusted, or None."""
        flags = np.where(np.isnan(stages.misfit), "no values", MISFIT_REASON.text).astype(object)
        if error_reasons is not None:
            flags = np.where(pd.isna(error_reasons), flags, error_reasons)
        columns = {name: stages.compute_quantile(level) for name, level in STAGE_QUANTILES.items()}
        columns["stage_mean"] = stages.probability @ stages.steps
        columns["affected_probability"] = stages.affected
        for name, values in columns.items():
            columns[name] = np.where(stages.fits, values.round(6), np.nan)
        table = pd.DataFrame(columns, index).assign(
            misfit=stages.misfit, flag=pd.Series(flags, index, "str").mask(stages.fits)
        )
        if stages.subtypes is not None:
            labels = stages.assign_subtypes()
            table["subtype"] = labels
            table["subtype_probability"] = np.where(labels > 0, stages.subtypes.max(1), np.nan)
        fits = stages.fits[:, None]
        probabilities = np.where(fits, stages.probability, np.nan)
        scores = np.where(fits & (stages.affected[:, None] > 0.5), stages.pattern_scores, np.nan)
        return cls(
            table,
            pd.DataFrame(probabilities, index, pd.Index(stages.steps, name="stage")),
            label_features(np.where(fits, stages.event_probability, np.nan)).set_axis(index),
            name_pattern_columns(pd.DataFrame(scores, index)),
        )

    @classmethod
    def concatenate(cls, results: list["StagingResult"]) -> "StagingResult":
        """Concatenate the scans of `results`, and sort them by label."""
        by_field = zip(*(vars(result).values() for result in results), strict=True)
        return cls(*(pd.concat(tables).sort_index() for tables in by_field))

    def relabel_rows(self, index: Any) -> "StagingResult":
        return StagingResult(*(table.set_axis(index) for table in vars(self).values()))


def name_pattern_columns(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis([f"pattern_{index + 1}" for index in range(table.shape[1])], axis=1)

"""The reasons for which scans are excluded from the fit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class ExclusionReason:
    """One exclusion criterion. `text` is its value in the column `reason`."""

    text: str
    is_data_problem: bool = True  # False if the selection rule or an option excludes the scan


NO_SCAN_REASON = ExclusionReason("no regional values (not a scan)", is_data_problem=False)
MISFIT_REASON = ExclusionReason("fits no stage")
LATER_SCAN_REASON = ExclusionReason("not the person's first eligible scan", is_data_problem=False)


class ExclusionLog:
    """Records, for each scan in `index`, the first reason that excludes it.

    `reason_texts` and `details` are indexed by scan, and NaN for an included one. `reasons` lists
    every criterion in the order applied, including those that excluded no scan.
    """

    def __init__(self, index: pd.Index) -> None:
        self.reason_texts = pd.Series(np.nan, index, object)
        self.details = self.reason_texts.copy()
        self.reasons: list[ExclusionReason] = []

    @property
    def is_included(self) -> pd.Series:
        return self.reason_texts.isna()

    def exclude_scans(
        self, mask: pd.Series, reason: ExclusionReason, details: pd.Series | None = None
    ) -> None:
        """Exclude the scans in `mask` that are still included, and record their `details`."""
        mask = mask.reindex(self.reason_texts.index, fill_value=False) & self.is_included
        self.reasons.append(reason)
        self.reason_texts[mask] = reason.text
        if details is not None and mask.any():
            self.details[mask] = details.astype(object)

"""The result type of staging, which every stager returns."""

from dataclasses import dataclass

import numpy as np

MAX_SUBTYPED_STAGE_FRACTION = 0.98  # with nearly every event passed, all orders look alike


@dataclass(frozen=True)
class Stages:
    """Arrays with a row for each scan."""

    probability: np.ndarray  # (n_scans, len(steps))
    event_probability: np.ndarray  # (n_scans, n_modelled_features)
    pattern_scores: np.ndarray  # (n_scans, n_patterns), given that the scan is affected
    affected: np.ndarray  # the probability of any disease, even if too faint for an event
    misfit: np.ndarray  # above 1, the scan fits no stage; NaN if it has no values
    log_evidence: np.ndarray  # up to a term that depends on the number of observed values
    steps: np.ndarray  # the stage of each column of `probability`
    last_stage: int
    subtypes: np.ndarray | None  # (n_scans, n_subtypes) probabilities
    has_clear_subtype: np.ndarray | bool = False  # whatever the stage

    @property
    def fits(self) -> np.ndarray:
        return self.misfit <= 1

    def compute_quantile(self, level: float) -> np.ndarray:
        return self.steps[(self.probability.cumsum(1) < level).sum(1)]

    def assign_subtypes(self) -> np.ndarray:
        """Return each scan's subtype, from 1; NaN if it is too early, late or uncertain."""
        assert self.subtypes is not None
        stage = self.compute_quantile(0.5)
        is_midcourse = (stage > 0) & (stage < MAX_SUBTYPED_STAGE_FRACTION * self.last_stage)
        is_assigned = self.fits & (is_midcourse | self.has_clear_subtype)
        is_assigned &= self.subtypes.max(1) > 0.5
        return np.where(is_assigned, self.subtypes.argmax(1) + 1, np.nan)

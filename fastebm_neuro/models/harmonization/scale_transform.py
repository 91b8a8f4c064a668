"""The monotonic map between one source's values and those of the reference source."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class ScaleTransform:
    """A Box-Cox transform above the normal level, and a linear one below it.

    With u = (reference value - reference_level) / knee, the source's value for u > 0 is
    level + gain * knee * ((1 + u)^power - 1) / power. Arrays have shape (n_features,).
    """

    reference_level: np.ndarray  # the normal level in the reference source
    knee: np.ndarray  # scale of the curvature in reference units; negative if disease decreases
    level: np.ndarray  # the normal level in this source
    gain: np.ndarray
    is_imaged: np.ndarray  # other features are linear, with gains independent of the tracer's
    power: float = 1.0
    noise: float = 1.0  # SD of converted normal scans, as a multiple of the model's
    typical_gain: float = 1.0  # geometric mean over features, at their maximum increase
    log_gain_sd: float = 0.0  # posterior SD of log(typical_gain)

    def select_features(self, indices: np.ndarray) -> "ScaleTransform":
        """Return the transform of the features at `indices`."""
        return replace(
            self,
            reference_level=self.reference_level[indices],
            knee=self.knee[indices],
            level=self.level[indices],
            gain=self.gain[indices],
            is_imaged=self.is_imaged[indices],
        )

    def to_reference(self, values: np.ndarray) -> np.ndarray:
        """Convert `values` (n_scans, n_features) from this source's scale to the reference's."""
        increase = (values - self.level) / self.gain / self.knee
        positive_part = (1 + self._powers * increase.clip(0)) ** (1 / self._powers) - 1
        return self.reference_level + self.knee * (positive_part + increase.clip(None, 0))

    def from_reference(self, values: np.ndarray) -> np.ndarray:
        """Convert `values` (n_scans, n_features) from the reference's scale to this source's."""
        increase = (values - self.reference_level) / self.knee
        positive_part = ((1 + increase.clip(0)) ** self._powers - 1) / self._powers
        return self.level + self.gain * self.knee * (positive_part + increase.clip(None, 0))

    @property
    def is_summarized(self) -> np.ndarray:
        """Mask of the features that enter `typical_gain` and the other summaries."""
        return self.is_imaged | ~self.is_imaged.any()

    @property
    def _powers(self) -> np.ndarray:
        return np.where(self.is_imaged, self.power, 1)


def compute_power_derivative(increase: np.ndarray) -> np.ndarray:
    """Return d log(transformed `increase`) / d power at power 1. `increase` is in knees."""
    return (1 + 1 / increase) * np.log1p(increase) - 1

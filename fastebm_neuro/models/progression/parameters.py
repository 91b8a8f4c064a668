"""The group-level parameters, and the grid of disease time on which they are tabulated."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

# Disease time is in grid units. First scans lie on the nodes; the margins serve later scans, and
# regions that run ahead of or behind the participant's time.
GRID = np.arange(161, dtype=np.float32)
NODE_TIMES = GRID[30:131:2]
TIME_SPAN = float(np.ptp(NODE_TIMES))
MAX_TIME = np.float32(len(GRID) - 1.001)  # so that interpolation has a grid point on either side

RESIDUAL_DOF = 12  # of the Student t distribution of a region's residuals
LATENT_DOF = 5.0  # of those of the pattern scores and the pace

# Rows of `Parameters.variances`
NORMAL_NOISE, ABNORMAL_NOISE, HEIGHT, TIMING, OFFSET, RANDOM_WALK = range(6)


@dataclass(frozen=True)
class Parameters:
    """Values are z-scores that rise with disease, and times are in grid units.

    Attributes
    ----------
    normal_mean : (n_features,)
    loadings : (n_factors, n_features)
        Of the normal variation that features share, and that persists over visits.
    visit_loadings : (2, n_features)
        Of the noise that features share at one visit: a constant, and a multiple of the rise.
    curves : (n_subtypes, n_features, len(GRID))
        The rise of a typical participant.
    levels : (n_features,)
        The rise in the most advanced scans.
    event_times : (n_subtypes, n_features)
        Infinite for a feature that is not reached.
    amplitude_sd
        Of the log amplitude.
    timing_patterns, height_patterns : (n_patterns, n_features)
        The delay and the log height for one unit of each pattern score.
    variances : (6, n_features)
        Of each region's own effects; see the row indices above.
    time_prior : (n_subtypes, len(NODE_TIMES))
        The distribution of the affected participants' first scans. It sums to 1.
    unaffected_share
    affected_count
        The number of affected participants in the fit.
    node_stride
        The quadrature uses every such node. Smooth curves need fewer nodes than sharp ones.
    rate
        Grid units per year at a typical pace; 0 without follow-up.
    pace_sd
    """

    normal_mean: np.ndarray
    loadings: np.ndarray
    visit_loadings: np.ndarray
    curves: np.ndarray
    levels: np.ndarray
    event_times: np.ndarray
    amplitude_sd: float
    timing_patterns: np.ndarray
    height_patterns: np.ndarray
    variances: np.ndarray
    time_prior: np.ndarray
    unaffected_share: float
    affected_count: float
    node_stride: int
    rate: float
    pace_sd: float

    @property
    def n_subtypes(self) -> int:
        return len(self.curves)

    @property
    def n_patterns(self) -> int:
        return len(self.timing_patterns)

    @property
    def reached(self) -> np.ndarray:
        """(n_features,) mask of the features whose curves rise."""
        return self.curves.max(axis=(0, 2)) > 0

    @property
    def normal_variance(self) -> np.ndarray:
        """(n_features,) variance of each region's own effects in the unaffected."""
        return self.variances[NORMAL_NOISE] + self.variances[OFFSET]

    @property
    def normal_sd(self) -> np.ndarray:
        """(n_features,) total SD in the unaffected."""
        loadings = np.vstack([self.loadings, self.visit_loadings[0]])
        return np.sqrt(self.normal_variance + (loadings**2).sum(axis=0))

    @cached_property
    def layout(self) -> "LatentLayout":
        return LatentLayout(self.n_patterns, len(self.loadings))

    @cached_property
    def kernel_parameters(self) -> "KernelParameters":
        single = self.astype(np.float32)
        time_prior = self.time_prior[:, :: self.node_stride].astype(float)
        slopes = np.gradient(single.curves, axis=-1)
        columns = [
            single.curves[..., :-1],
            np.diff(single.curves),
            slopes[..., :-1],
            np.diff(slopes),
        ]
        return KernelParameters(
            normal_mean=single.normal_mean,
            loadings=single.loadings,
            visit_loadings=single.visit_loadings,
            table=np.stack(columns, axis=-1),
            levels=single.levels,
            amplitude_sd=np.float32(self.amplitude_sd),
            timing_patterns=single.timing_patterns,
            height_patterns=single.height_patterns,
            variances=single.variances,
            node_times=NODE_TIMES[:: self.node_stride].astype(float),
            log_time_prior=np.log(time_prior.clip(1e-9) / time_prior.sum()),
            time_sd=float(NODE_TIMES[1] - NODE_TIMES[0]) * self.node_stride / 2,
            rate=float(self.rate),
            pace_sd=float(self.pace_sd),
            pace_index=self.layout.pace,
        )

    def apply_normal_precision(self, values: np.ndarray, added: Any = 0) -> np.ndarray:
        """Multiply (..., n_features, n) `values` by the inverse covariance of the unaffected.

        `added` is a further variance for each feature.
        """
        variance = self.normal_variance + added
        weighted = self.loadings / variance
        gram = np.eye(len(weighted)) + weighted @ self.loadings.T
        return values / variance[:, None] - weighted.T @ np.linalg.solve(gram, weighted) @ values

    def compute_squared_norms(self, tables: np.ndarray) -> np.ndarray:
        """Reduce (n_subtypes, n_features, n) `tables` over features, in SDs of the unaffected."""
        return (tables * self.apply_normal_precision(tables)).sum(axis=1)

    def select_subtypes(self, indices: list[int]) -> "Parameters":
        share = self.time_prior[indices].sum()
        return replace(
            self,
            curves=self.curves[indices],
            event_times=self.event_times[indices],
            time_prior=self.time_prior[indices] / share,
            affected_count=float(self.affected_count * share),
        )

    def sort_patterns(self) -> "Parameters":
        """Rotate the patterns to be orthogonal in timing, largest first. The model is unchanged."""
        timing = self.timing_patterns
        rotation = np.linalg.eigh(timing @ timing.T)[1][:, ::-1].T
        rotated = rotation @ timing
        rotation *= np.where(rotated.max(axis=1) + rotated.min(axis=1) < 0, -1, 1)[:, None]
        return replace(
            self, timing_patterns=rotation @ timing, height_patterns=rotation @ self.height_patterns
        )

    def round(self) -> "Parameters":
        """Return double-precision values with six decimals, which a saved model reproduces."""
        arrays = {name: x.round(6) for name, x in vars(self.astype(float)).items() if np.ndim(x)}
        return replace(self, **arrays)

    def astype(self, dtype: Any) -> "Parameters":
        """Fitting uses single precision, for speed."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {
            name: value.astype(dtype, "C") for name, value in values.items() if np.ndim(value)
        }
        return replace(self, **arrays)


class KernelParameters(NamedTuple):
    """`Parameters` in the form that compiled code takes. Single precision doubles its speed."""

    normal_mean: np.ndarray
    loadings: np.ndarray
    visit_loadings: np.ndarray
    table: np.ndarray  # by subtype, feature and grid point: curve, increment, slope, increment
    levels: np.ndarray
    amplitude_sd: np.float32
    timing_patterns: np.ndarray
    height_patterns: np.ndarray
    variances: np.ndarray
    node_times: np.ndarray  # those that the quadrature uses
    log_time_prior: np.ndarray  # (n_subtypes, len(node_times))
    time_sd: float  # each node stands for a normal distribution, so that time is continuous
    rate: float
    pace_sd: float
    pace_index: int


@dataclass(frozen=True)
class LatentLayout:
    """Row indices in a latent vector: time, pattern scores, amplitude, factors, pace, visits.

    All but the time are standardized. The pace and the visit factors exist only with follow-up.
    """

    n_patterns: int
    n_factors: int
    time = 0

    @property
    def patterns(self) -> slice:
        return slice(1, self.amplitude)

    @property
    def amplitude(self) -> int:
        return 1 + self.n_patterns

    @property
    def factors(self) -> slice:
        return slice(self.amplitude + 1, self.pace)

    @property
    def pace(self) -> int:
        return self.amplitude + 1 + self.n_factors

    @property
    def visits(self) -> slice:
        return slice(self.pace + 1, None)


def normalize_time(time: np.ndarray) -> np.ndarray:
    """Convert grid units to the reported scale, on which first scans lie from 0 to 1."""
    return (time - NODE_TIMES[0]) / TIME_SPAN


def interpolate(table: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Evaluate (..., len(GRID)) tables at (n_times,) times. They are level beyond the grid."""
    times = times.clip(0, len(GRID) - 1)
    index = times.astype(int).clip(None, len(GRID) - 2)
    fraction = (times - index).astype(table.dtype)
    return table[..., index] * (1 - fraction) + table[..., index + 1] * fraction

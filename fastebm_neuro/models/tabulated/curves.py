"""Curves tabulated on a grid of disease time, and each scan's posterior over the grid's nodes.

At node g,
    z = normal_mean + a rise[g] + f loadings + h timing slope[g] + noise_sd[g] e.
The amplitude a has mean 1; f and h are shared by the features; a, f, h and e are jointly Student t.
"""

from dataclasses import dataclass, replace

import numpy as np

CHUNK_SCANS = 256
MIN_LOG_WEIGHT = -200  # relative to the likeliest node: it keeps the log odds of disease finite


@dataclass(frozen=True)
class NodePosterior:
    """Arrays have shape (n_scans, n_nodes), unless stated."""

    log_evidence: np.ndarray  # (n_scans,) up to a term that depends on the number of values only
    probability: np.ndarray
    amplitude: np.ndarray  # the posterior mean, given the node
    squared_distance: np.ndarray  # Mahalanobis


@dataclass(frozen=True)
class TabulatedCurves:
    """The distribution of one scan's signed z-scores."""

    normal_mean: np.ndarray  # (n_features,)
    trajectory: np.ndarray  # (n_nodes, n_features); 0 at node 0, the unaffected state
    noise_sd: np.ndarray  # (n_nodes, n_features)
    loadings: np.ndarray  # (n_factors, n_features)
    timing: np.ndarray  # (n_features,) or (n_patterns, n_features) time shifts, in nodes
    amplitude_sd: float
    prior: np.ndarray  # (n_nodes,)
    degrees_of_freedom: float

    @property
    def timing_patterns(self) -> np.ndarray:
        return np.atleast_2d(self.timing)

    @property
    def slope(self) -> np.ndarray:
        """(n_nodes, n_features) rise per node; 0 in the unaffected state."""
        slope = np.gradient(self.trajectory, axis=0)
        slope[0] = 0
        return slope

    def scale_noise(self, ratio: float) -> "TabulatedCurves":
        """Multiply the SD of the normal variation by `ratio`."""
        variance = self.noise_sd**2 + (ratio**2 - 1) * self.noise_sd.min(axis=0) ** 2
        return replace(self, noise_sd=np.sqrt(variance), loadings=ratio * self.loadings)

    def compute_posterior(self, values: np.ndarray) -> NodePosterior:
        """Evaluate (n_scans, n_features) signed z-scores. Missing values are marginalized."""
        chunks = np.array_split(values, len(values) // CHUNK_SCANS + 1)
        results = zip(*map(self._evaluate_nodes, chunks), strict=True)
        log_likelihood, amplitude, squared_distance = map(np.concatenate, results)
        log_joint = log_likelihood + np.log(self.prior)
        maximum = log_joint.max(axis=1)
        weights = np.exp((log_joint - maximum[:, None]).clip(MIN_LOG_WEIGHT))
        total = weights.sum(axis=1)
        probability = weights / total[:, None]
        return NodePosterior(maximum + np.log(total), probability, amplitude, squared_distance)

    def _evaluate_nodes(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the (n_scans, n_nodes) log-likelihood, amplitude and squared distance."""
        is_observed = ~np.isnan(values)
        centred = np.where(is_observed, values - self.normal_mean, 0)
        precision = self.noise_sd**-2
        shifts = self.timing_patterns[:, None] * self.slope
        columns = np.broadcast_arrays(*self.loadings, *shifts, self.amplitude_sd * self.trajectory)
        factors = np.stack(columns, axis=-1)  # (n_nodes, n_features, n_columns)
        weighted = precision[..., None] * factors

        # Woodbury's identity, with one inversion for each node and distinct mask.
        masks, mask_index = np.unique(is_observed, axis=0, return_inverse=True)
        mask_index = mask_index.ravel()  # NumPy 2.0.0 returns a column
        products = weighted[..., None] * factors[..., None, :]
        gram = np.tensordot(masks, products, (1, 1)).swapaxes(0, 1) + np.eye(len(columns))
        projection = centred @ weighted - is_observed @ (weighted * self.trajectory[..., None])
        scores = np.vecdot(np.linalg.inv(gram)[:, mask_index], projection[:, :, None])
        distance = centred**2 @ precision.T - 2 * centred @ (precision * self.trajectory).T
        distance += is_observed @ (precision * self.trajectory**2).T
        distance = (distance - np.vecdot(scores, projection).T).clip(0)
        log_determinant = np.linalg.slogdet(gram).logabsdet.T - masks @ np.log(precision).T

        exponent = (self.degrees_of_freedom + is_observed.sum(axis=1, keepdims=True)) / 2
        log_likelihood = -exponent * np.log1p(distance / self.degrees_of_freedom)
        log_likelihood -= log_determinant[mask_index] / 2
        return log_likelihood, 1 + self.amplitude_sd * scores[..., -1].T, distance

"""The node posterior against dense covariance matrices."""

import numpy as np
import pytest
from scipy.stats import multivariate_t

from fastebm_neuro.models.tabulated.curves import TabulatedCurves


@pytest.mark.parametrize("missing_fraction", [0, 0.4])
@pytest.mark.parametrize(("factor_count", "pattern_count"), [(0, 0), (1, 1), (3, 2)])
def test_posterior_matches_scipy_multivariate_t(factor_count, pattern_count, missing_fraction):
    rng = np.random.default_rng(0)
    curves = TabulatedCurves(
        normal_mean=rng.normal(size=6),
        trajectory=rng.random((4, 6)).cumsum(axis=0),
        noise_sd=rng.uniform(0.3, 2, (4, 6)),
        loadings=rng.normal(size=(factor_count, 6)),
        timing=rng.normal(size=(pattern_count, 6)),
        amplitude_sd=0.3,
        prior=rng.dirichlet(np.ones(4)),
        degrees_of_freedom=10,
    )
    slopes = np.gradient(curves.trajectory, axis=0) * [[0], [1], [1], [1]]
    values = rng.normal(1, 2, (5, 6))
    values[::2, 1:][rng.random((3, 5)) < missing_fraction] = np.nan

    posterior = curves.compute_posterior(values)

    for row, scan in enumerate(values):
        mask = ~np.isnan(scan)
        joint = curves.prior.copy()
        for node, trajectory in enumerate(curves.trajectory):
            factors = np.vstack([curves.loadings, curves.timing * slopes[node], 0.3 * trajectory])
            shape = (np.diag(curves.noise_sd[node] ** 2) + factors.T @ factors)[mask][:, mask]
            residual = (scan - curves.normal_mean - trajectory)[mask]
            joint[node] *= multivariate_t(shape=shape, df=10).pdf(residual)
            solution = np.linalg.solve(shape, residual)
            assert posterior.squared_distance[row, node] == pytest.approx(residual @ solution)
            assert posterior.amplitude[row, node] == pytest.approx(
                1 + 0.09 * trajectory[mask] @ solution
            )
        np.testing.assert_allclose(posterior.probability[row], joint / joint.sum(), atol=1e-10)

"""The compiled model terms against the equations in plain numpy."""

import numpy as np
import pytest

from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.progression.equations import Latents, compute_cells
from tests.support.progression import build_full_parameters, evaluate_equations

YEARS = np.array([0, 1.2, 2, 4.5])
NOISE_SCALE = np.array([1, 1.5, 1, 0.8])
N_DRAWS = 6


def evaluate_both(subtype, n_visits=4):
    """Return scans with missing values, their cells by field, and the terms of the equations."""
    parameters = build_full_parameters(rate=4.0 if n_visits > 1 else 0.0)
    rng = np.random.default_rng(1)
    values = rng.normal(2, 2, (4, 5))
    values[[0, 1, 1, 2, 3], [0, 1, 2, 2, 3]] = np.nan
    values = values[:n_visits]
    years = YEARS[:n_visits]
    noise_scale = NOISE_SCALE[-n_visits:]
    shared = rng.normal(size=(N_DRAWS, 7 if parameters.rate else 6))
    shared[:, 0] = np.linspace(40, 120, N_DRAWS)
    visit_factors = rng.normal(size=(N_DRAWS, n_visits if parameters.rate else 0))
    vector = np.tile(shared.T, n_visits)
    if parameters.rate:
        vector = np.vstack([vector, visit_factors.T.ravel()])
    count = vector.shape[1]
    latents = Latents(vector, np.full(count, subtype or 0), np.full(count, subtype is not None))
    scans = Observations(values, np.zeros(n_visits, int), years, noise_scale)
    cells = compute_cells(parameters, scans, latents)._asdict()
    actual = {name: array.reshape(5, n_visits, N_DRAWS).T for name, array in cells.items()}
    draws = np.hstack([shared, visit_factors])
    return values, actual, evaluate_equations(parameters, subtype, draws, years, noise_scale)


@pytest.mark.parametrize("n_visits", [1, 4])
@pytest.mark.parametrize("subtype", [None, 0, 1])
def test_cells_match_equations(subtype, n_visits):
    values, actual, expected = evaluate_both(subtype, n_visits)
    expected["residual"] = np.nan_to_num(values - expected["mean"])
    expected["variance"] = np.einsum("njvv->nvj", expected["covariance"])
    names = ["trajectory", "slope", "abnormality", "visit_loading", "residual", "variance"]
    for name in names if subtype is None else ["time", *names]:
        np.testing.assert_allclose(actual[name], expected[name], atol=1e-4, err_msg=name)


@pytest.mark.parametrize("subtype", [None, 1])
def test_innovations_match_dense_conditional_normal_with_missing_values(subtype):
    values, actual, expected = evaluate_both(subtype)
    for draw, visit, feature in np.ndindex(actual["innovation"].shape):
        covariance = expected["covariance"][draw, feature]
        residual = (values - expected["mean"][draw])[:, feature]
        earlier = np.flatnonzero(~np.isnan(residual[:visit]))
        weights = np.linalg.solve(covariance[np.ix_(earlier, earlier)], covariance[earlier, visit])
        variance = covariance[visit, visit] - weights @ covariance[earlier, visit]
        innovation = np.nan_to_num((residual[visit] - weights @ residual[earlier]) / variance**0.5)
        index = draw, visit, feature
        assert actual["conditional_variance"][index] == pytest.approx(variance, abs=1e-4)
        assert actual["innovation"][index] == pytest.approx(innovation, abs=1e-4)

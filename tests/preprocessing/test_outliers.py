"""The screen for values far outside the range of the other scans."""

import numpy as np
import pytest

from fastebm_neuro.preprocessing.outliers import find_out_of_range_scans
from tests.support.simulated import fit_cohort_quickly


def simulate_z_scores(n_scans=300, n_features=20):
    """A fifth of the scans have a rise of up to 15 SDs, and a tenth of the values are missing."""
    rng = np.random.default_rng(0)
    trajectory = rng.uniform(-60, 15, (n_scans, 1)).clip(0)
    z = trajectory + rng.standard_t(12, (n_scans, n_features))
    return np.where(rng.random(z.shape) < 0.1, np.nan, z)


@pytest.mark.parametrize("n_features", [20, 2000])
def test_disease_and_missing_values_are_not_out_of_range(n_features):
    assert not find_out_of_range_scans(simulate_z_scores(n_features=n_features)).any()


def test_extreme_values_are_found_on_either_side():
    z = simulate_z_scores()
    z[3] = 1e4
    z[50, 7] = 90
    z[200, 0] = -15  # as large as the disease, but in the other direction
    assert np.flatnonzero(find_out_of_range_scans(z)).tolist() == [3, 50, 200]


def test_feature_that_is_mostly_constant_is_not_out_of_range():
    z = simulate_z_scores()
    z[:, 0] = np.arange(300) < 30
    z[:2, 0] = -1
    assert not find_out_of_range_scans(z).any()


@pytest.mark.parametrize("n_outliers", [1, 6])
def test_default_fit_excludes_scans_in_other_units(small_cohort, n_outliers):
    outliers = small_cohort.values.index[small_cohort.is_control][:n_outliers]
    values = small_cohort.values.copy()
    values.loc[outliers] *= 1000
    assert set(fit_cohort_quickly(small_cohort, values).left_out) == set(outliers)

"""Sample sizes and change profiles, against statsmodels and a simulated truth."""

import numpy as np
import pytest
from statsmodels.stats.power import tt_ind_solve_power

from fastebm_neuro.models.trial_power import PROFILE_YEARS, ChangeComparison, ChangeProfile

VARIANCE = 0.5 + 0.09 * PROFILE_YEARS**2


@pytest.mark.parametrize(("slowing", "years", "power"), [(0.25, 2, 0.8), (0.5, 3, 0.9)])
def test_size_without_uncertainty_matches_statsmodels(slowing, years, power):
    sd = np.sqrt(0.5 + 0.09 * years**2 * (1 + (1 - slowing) ** 2) / 2)
    expected = tt_ind_solve_power(slowing * years / sd, alpha=0.05, power=power)
    sizes = ChangeProfile(PROFILE_YEARS, VARIANCE, 0, 0).compute_arm_sizes(
        slowing, years, power, 5000
    )
    np.testing.assert_allclose(sizes, np.ceil(expected), atol=1)


def test_uncertain_rate_raises_the_size_until_none_suffices():
    exact, uncertain, unknown = (
        ChangeProfile(PROFILE_YEARS, VARIANCE, sd, 0).compute_arm_sizes(0.25, 2, 0.8, 5000)
        for sd in (0, 0.2, 2)
    )
    assert uncertain[1] < exact[0] < uncertain[0] < uncertain[2]
    assert np.isnan(unknown).all()


def test_follow_up_corrects_the_rate_and_variance_of_an_optimistic_model():
    rng = np.random.default_rng(0)
    simulated = PROFILE_YEARS[:, None] + np.outer(np.sqrt(VARIANCE), [-1, 1])
    years = rng.uniform(1, 4, 3000)
    observed = rng.normal(0.7 * years, np.sqrt(2 * (0.5 + 0.09 * years**2)))
    comparison = ChangeComparison.from_changes(simulated, observed, years, np.arange(3000))
    profile = comparison.estimate_profile(comparison.squares)
    np.testing.assert_allclose(profile.progression, 0.7 * PROFILE_YEARS, rtol=0.06)
    np.testing.assert_allclose(profile.variance, 2 * VARIANCE, rtol=0.08)

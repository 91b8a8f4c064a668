"""Log ratios of the normal and abnormal densities."""

import numpy as np
import pytest

from fastebm_neuro.models.ebm.densities import EventDensities


@pytest.mark.parametrize("kind", ["gmm", "kde"])
def test_log_ratio_is_monotonic_and_crosses_zero_between_components(kind):
    is_control = np.arange(4000) < 2000
    is_abnormal = np.arange(4000) >= 3000
    z = np.random.default_rng(0).normal(4 * is_abnormal, 1)
    densities = EventDensities.from_zscores(z[:, None], is_control, kind)
    log_ratios = densities.compute_log_ratios(is_abnormal[:, None], np.ones(4000))[np.argsort(z), 0]
    assert np.diff(log_ratios).min() > -1e-4
    assert np.sort(z)[np.argmax(log_ratios > 0)] == pytest.approx(2, abs=0.25)

from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import fastebm_neuro as fe
from fastebm_neuro.atlas import desikan
from fastebm_neuro.estimators.lags import tabulate_lags
from fastebm_neuro.models.progression.course import Course
from fastebm_neuro.models.progression.timeline import TYPICAL_SCORE_SD
from fastebm_neuro.plotting.animation import create_spread_frames
from fastebm_neuro.plotting.brain import RegionCollection

MIDPOINTS = pd.Series({"early": 0, "tau": 8, "atrophy": 14, "late": 30, "flat": np.nan})
WIDTH = 2.5
LAST_YEAR = 16


def compute_lags(pairs, delays=(0, 0, 0, 0, 0)):
    """Use logistic curves of unequal heights, seen until LAST_YEAR, and one timing pattern."""

    def compute_values(years):
        return 1 + np.arange(1, 6) * np.nan_to_num(expit((years[:, None] - midpoints) / WIDTH))

    midpoints = MIDPOINTS.to_numpy()
    years = MIDPOINTS + WIDTH * logit(expit((LAST_YEAR - MIDPOINTS) / WIDTH) / 2)
    high = years + np.hypot(1, 1.96 * TYPICAL_SCORE_SD * np.array(delays))
    model = SimpleNamespace(timing_patterns=2 * np.array([delays]), rate=2)
    parameters = SimpleNamespace(
        events=pd.DataFrame({"years": years, "years_high": high, "spanned": years.notna()}),
        course=Mock(Course, compute_typical_values=compute_values, parameters=model),
        spanned_years=(-5, 20),
        log_scale_sd=0.02,
    )
    return tabulate_lags(parameters, MIDPOINTS.index, pairs), years


def test_lag_is_the_shift_although_one_curve_has_not_levelled_off():
    lags, years = compute_lags({"tau": "atrophy", "atrophy": "tau", "early": "tau"})
    assert years["atrophy"] - years["tau"] < 4.7
    np.testing.assert_allclose(lags["lag"], [6, -6, 8], atol=0.1)
    assert (lags["lag_low"] < lags["lag"]).all()


def test_interval_omits_only_the_common_error_of_the_time_scale():
    lags, years = compute_lags({"early": "tau"})
    variance_per_year = 0.02**2 * 25
    variance = 2 / 1.96**2 - variance_per_year * (years["early"] + years["tau"] - 8)
    margin = (lags["lag_high"] - lags["lag"]).item()
    assert 1 <= margin / (1.96 * np.sqrt(variance)) < 1.2  # inflated by the unfinished rise


def test_pattern_widens_the_interval_only_if_it_separates_the_pair():
    def compute_variance(delays):
        lags, _ = compute_lags({"tau": "atrophy"}, delays)
        return ((lags["lag_high"] - lags["lag"]).item() / 1.96) ** 2

    baseline = compute_variance([0, 0, 0, 0, 0])
    assert compute_variance([0, 4, 4, 0, 0]) == pytest.approx(baseline, abs=0.01)
    expected = baseline + (3 * TYPICAL_SCORE_SD) ** 2
    assert compute_variance([0, 4, 1, 0, 0]) == pytest.approx(expected, abs=0.01)


def test_unreached_or_barely_risen_feature_has_no_lag():
    lags, _ = compute_lags({"tau": "flat", "atrophy": "late"})
    assert lags[["lag", "lag_low", "lag_high"]].isna().all(axis=None)


def test_unknown_feature_raises_input_error():
    with pytest.raises(fe.InputError, match=r"atrofy.*atrophy"):
        compute_lags({"tau": "atrofy"})


def test_second_measure_is_animated_on_its_own_maps():
    regions = desikan.get_region_set("dk68")[:6]
    thickness = [f"lh_{name[7:]}_thickness" for name in regions]
    ranks = pd.Series(range(1, 13), regions + thickness)
    events = pd.DataFrame({"rank": ranks, "rank_low": ranks, "rank_high": ranks, "reached": True})
    events.attrs["measure"] = "suvr"
    frames = create_spread_frames(events)
    assert {"SUVR", "Thickness"} < {text.get_text() for text in frames.figure.texts}
    frames.set_cutoff(6)
    panels = frames.figure.findobj(RegionCollection)
    assert len(panels) == 8  # four views of each measure, and no squares
    is_colored = [np.ptp(panel.get_facecolor()[:, :3], axis=1).any() for panel in panels]
    assert any(is_colored[:4])
    assert not any(is_colored[4:])
    frames.set_cutoff(12)
    assert np.ptp(panels[4].get_facecolor()[:, :3], axis=1).any()

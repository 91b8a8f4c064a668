"""`Model.compute_crossing_times` against markers with known trajectories."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from scipy.stats import spearmanr

import fastebm_neuro as fe

MARKERS = pd.DataFrame(
    {
        "midpoint": np.linspace(0.25, 0.75, 8),
        "height": [12, 6, 9, 12, 6, 9, 12, 6],  # in SDs of the noise
        "direction": [1, -1, 1, 1, -1, 1, -1, 1],
        "baseline": [1.0, 30, 0, 5, 30, 1, 30, -4],
        "noise_sd": [0.1, 2, 1, 0.5, 1, 0.1, 2, 1],
    },
    list("hgfedcba"),
)
WIDTH = 0.06


@pytest.fixture(scope="module")
def disease_time():
    return np.r_[np.full(400, -np.inf), np.random.default_rng(0).uniform(0, 1, 500)]


@pytest.fixture(scope="module")
def model(disease_time):
    rng = np.random.default_rng(1)
    midpoint, height, direction, baseline, noise_sd = MARKERS.to_numpy().T
    z = height * expit((disease_time[:, None] - midpoint) / WIDTH) + rng.normal(size=(900, 8))
    values = pd.DataFrame(baseline + direction * noise_sd * z, columns=MARKERS.index)
    values["flat"] = rng.normal(size=900)
    return fe.fit(values, np.isinf(disease_time), method="refined", resamples=0)


def test_crossing_times_match_true_times_on_the_scale_of_scores(model, disease_time):
    table = model.compute_crossing_times([2, 3, 5]).query("feature != 'flat'")
    assert len(table) == 24 and table["time"].is_monotonic_increasing
    markers = MARKERS.loc[table["feature"]].set_axis(table.index)
    true_times = markers["midpoint"] + WIDTH * logit(table["threshold"] / markers["height"])
    assert spearmanr(table["time"], true_times).statistic > 0.98
    scores = model.scans["score"]
    expected = [scores[np.abs(disease_time - time) < 0.02].median() for time in true_times]
    assert (table["time"] - expected).abs().mean() < 0.025
    assert table.eval("time_low < time < time_high").all()
    assert (table["time_high"] - table["time_low"]).median() < 0.08


@pytest.mark.parametrize("feature", ["h", "g", "b"])
def test_raw_threshold_gives_the_time_of_its_z_score(model, feature):
    """The markers g and b decrease."""
    marker = MARKERS.loc[feature]
    threshold = marker["baseline"] + 3 * marker["direction"] * marker["noise_sd"]
    raw, standardized = (
        model.compute_crossing_times(level, unit).set_index("feature").loc[feature]
        for level, unit in [(threshold, "raw"), (3, "z")]
    )
    assert raw["threshold"] == threshold
    columns = ["time", "time_low", "time_high"]
    np.testing.assert_allclose(raw[columns], standardized[columns], atol=0.03)


def test_threshold_that_is_not_crossed_gives_missing_time(model):
    table = model.compute_crossing_times([-1, 2, 8, 30]).set_index(["threshold", "feature"])
    is_crossed = table["time"].notna().unstack()
    assert not is_crossed.loc[[-1, 30]].any(axis=None)
    assert not is_crossed["flat"].any()
    assert is_crossed.loc[8, MARKERS.index].equals(MARKERS["height"] > 8)
    assert table[table["time"].isna()][["time_low", "time_high"]].isna().all(axis=None)


@pytest.mark.parametrize(
    "thresholds", [[], None, "high", [1, np.nan], np.inf, range(101), {"h": 2}, [[1], [2, 3]]]
)
def test_invalid_thresholds_raise_usage_error(model, thresholds):
    with pytest.raises(fe.InputError, match="thresholds takes 1 to 100 finite numbers"):
        model.compute_crossing_times(thresholds)


def test_invalid_unit_raises_usage_error(model):
    with pytest.raises(fe.InputError, match="unit takes 'z' or 'raw', not 'suvr'"):
        model.compute_crossing_times(2, "suvr")


def test_model_of_earlier_release_raises_input_error():
    model = fe.load(Path(__file__).parents[1] / "fixtures/model_v1.json")
    with pytest.raises(fe.InputError, match="release 0.2.0 or earlier.*Refit it"):
        model.compute_crossing_times(2)

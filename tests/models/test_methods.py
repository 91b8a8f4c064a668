"""Tests that apply to several ordering methods."""

import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe
from tests.support.simulated import SINGLE_ORDER_METHODS


def simulate_switching_cohort(seed, faint_shift=0.4, n_people=400):
    """Simulate markers that switch to a skewed distribution. Marker "b" shifts by `faint_shift`."""
    rng = np.random.default_rng(seed)
    onset = pd.Series(np.arange(1, 9), list("abcdefgh"))
    stages = np.where(np.arange(n_people) < n_people // 4, 0, rng.binomial(7, 0.55, n_people) + 1)
    shifts = [3, faint_shift, 6, -2, 1.5, -4, 2, 3]
    scales = [0.4, 2, 3, 0.5, 2, 1, 1, 3]
    abnormal = shifts + scales * (rng.gamma(4, 0.5, (n_people, 8)) - 2)
    normal = rng.normal(size=(n_people, 8))
    values = np.where(stages[:, None] >= onset.to_numpy(), abnormal, normal)
    people = pd.DataFrame({"diagnosis": np.where(stages, "MCI", "CN")})
    cohort = fe.simulate.Simulated(pd.DataFrame(values, columns=onset.index), people, onset)
    return cohort.shuffle_axes(rng)


# refined can rank a skewed marker late if mainly its variance changes.
@pytest.mark.parametrize(("method", "faint_shift"), [("refined", 1.5), ("gmm", 0.4), ("kde", 0.4)])
def test_order_is_recovered_for_switching_markers(method, faint_shift):
    errors = []
    coverages = []
    for seed in range(3):
        cohort = simulate_switching_cohort(seed, faint_shift)
        events = fe.fit(cohort.values, cohort.is_control, method=method).events
        errors.append(cohort.misordered(events["rank"]))
        coverages.append(cohort.compute_coverage(events))
    assert np.mean(errors) < 0.08
    assert np.mean(coverages) >= 0.9


def test_faint_marker_is_selected_and_noise_marker_is_not():
    selections = []
    for seed in range(6):
        cohort = simulate_switching_cohort(seed)
        values = cohort.values.assign(noise=np.random.default_rng(seed).normal(size=400))
        selections.append(fe.fit(values, cohort.is_control, resamples=0).events["reached"])
    assert pd.DataFrame(selections).sum()[["b", "noise"]].tolist() == pytest.approx([6, 0], abs=1)


@pytest.mark.parametrize("method", SINGLE_ORDER_METHODS)
def test_fit_handles_mixed_scales_missing_values_and_outliers(method, tmp_path):
    cohort = fe.simulate.sigmoid_cohort(600, 12, 0.15, seed=3)
    is_missing = np.random.default_rng(0).random((600, 12)) < 0.05
    values = (cohort.values * np.resize([1e6, -1, 1e-4], 12)).mask(is_missing)
    values.loc[(~cohort.is_control).idxmax(), values.columns[:3]] = [4e6, -4, 4e-4]  # z = 25
    options = {"method": method, "draws": 200, "resamples": 30}
    model = fe.fit(values, cohort.is_control, **options)
    assert cohort.misordered(model.events["rank"]) < 0.04
    assert cohort.compute_coverage(model.events) > 0.9
    np.testing.assert_allclose(model.positional_variance().sum(), 1)
    reversed_model = fe.fit(values.iloc[::-1, ::-1], cohort.is_control[::-1], **options)
    assert reversed_model.events["rank_mean"].equals(model.events["rank_mean"][::-1])
    model.save(tmp_path / "model.json")
    assert fe.load(tmp_path / "model.json").stage(values)["stage"].equals(model.scans["stage"])


@pytest.mark.parametrize(
    ("method", "expected_text"),
    [("refined", "expectation"), ("kde", "kernel densities"), ("mallows", "Gibbs")],
)
def test_command_fits_and_describes_method(
    wide_table, save_table, run_command, small_cohort, method, expected_text
):
    run = run_command(save_table(wide_table), "--method", method)
    assert small_cohort.misordered(run.read_table("regions").set_index("name")["rank"]) < 0.25
    assert expected_text in (run.output_directory / "report.html").read_text("utf-8")
    if method == "mallows":
        spread = run.read_table("mallows_spread").set_index("rank")
        assert len(spread) == 63
        assert len(fe.plot_spread(spread).axes[0].lines[0].get_xdata()) == 63
        posteriors = run.read_table("stage_posteriors").iloc[:, 4:]
        np.testing.assert_allclose(posteriors.sum(axis=1), 1, atol=1e-4)

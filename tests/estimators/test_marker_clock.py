from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe
from fastebm_neuro.exceptions import UsageError
from fastebm_neuro.models.progression import clock as clock_model
from fastebm_neuro.workflows.clocks import _select_tracer


def fit_clock(visits, threshold=25):
    return fe.fit_marker_clock(
        visits["centiloids"], person=visits["person"], time=visits["age"], threshold=threshold
    )


@pytest.fixture(scope="module")
def visits():
    """Shuffled, with a missing value and one person whose scans contradict each other."""
    table = fe.simulate.marker_cohort(200, seed=1).sample(frac=1, random_state=0)
    swapped = {"person": -1, "age": [70, 72, 74.0], "centiloids": [100, 0, 105], "years": np.nan}
    table = pd.concat([table, pd.DataFrame(swapped, [-1, -2, -3])])
    table.loc[table.index[0], "centiloids"] = np.nan
    return table


@pytest.fixture(scope="module")
def clock(visits):
    return fit_clock(visits)


def check_against_truth(scans, truth):
    is_scored = truth.between(0, 15)
    assert (scans["years"] - truth)[is_scored].abs().fillna(10).mean() < 2.3
    assert truth.between(scans["years_low"], scans["years_high"])[is_scored].mean() > 0.85
    assert (scans["years"] > 0)[np.isinf(truth)].mean() < 0.01


def test_clock_recovers_the_simulated_years(visits, clock):
    assert clock.scans.index.equals(visits.index)
    check_against_truth(clock.scans, visits["years"])
    assert clock.compute_curve()["value"][0] == pytest.approx(25)


def test_falling_linear_marker_recovers_the_simulated_years():
    visits = fe.simulate.marker_cohort(200, shape="linear", affected_share=1, seed=2)
    clock = fit_clock(visits.assign(centiloids=2 - visits["centiloids"] / 100), threshold=1.75)
    is_scored = visits["years"].between(0, 15)
    assert (clock.scans["years"] - visits["years"])[is_scored].abs().fillna(10).mean() < 2.3


def test_age_at_crossing_is_age_minus_years_and_only_for_the_unflagged(visits, clock):
    people = clock.people.loc[visits["person"]].set_axis(visits.index)
    has_age = people["flag"].isna()
    assert people["age"].notna().equals(has_age)
    np.testing.assert_allclose(
        people["age_low"][has_age], (visits["age"] - clock.scans["years_high"])[has_age]
    )
    assert (clock.scans["years"][people["flag"] == "not yet crossed"] <= 0).all()
    assert clock.people["flag"][-1] == "inconsistent scans"
    assert clock.scans.loc[[-1, -2, -3]].isna().all(axis=None)


def test_saved_clock_dates_new_people_without_refitting(clock, tmp_path):
    model = fe.load(Path(__file__).parents[1] / "fixtures/model_v1.json")
    assert model.clocks == {}
    model.add_clocks(clock).save(tmp_path / "model.json")
    saved = fe.load(tmp_path / "model.json").clocks["centiloids"]
    unseen = fe.simulate.marker_cohort(150, seed=3)
    keys = {"person": unseen["person"], "time": unseen["age"]}
    scans = saved.predict_crossings(unseen["centiloids"], **keys).scans
    check_against_truth(scans, unseen["years"])
    pd.testing.assert_frame_equal(
        scans, clock.predict_crossings(unseen["centiloids"], **keys).scans
    )
    with pytest.raises(UsageError, match="distinct names"):
        model.add_clocks(clock, saved)


def test_offset_is_the_median_reading_at_the_onsets(clock):
    ages = clock.people["age"].dropna()[:30]
    offsets = np.r_[np.arange(10), np.full(20, -60)]  # the last 20 are far from their visits
    timeline = Mock(fe.FittedTimeline, people=pd.DataFrame({"onset": ages + offsets}))
    timeline.events = pd.DataFrame({"years": [0], "years_high": [12]})
    # For n=10, the sign test's 95% interval runs from the 2nd value to the 9th.
    margin = np.hypot(3.5, 12)
    expected = [4.5, 4.5 - margin, 4.5 + margin, 10]
    np.testing.assert_allclose(clock.compute_offset(timeline), expected)
    with pytest.raises(UsageError, match="fit_timeline"):
        clock.compute_offset(SimpleNamespace())


def test_plot_draws_the_typical_curve(clock):
    axes = fe.plot_clock(clock).axes[0]
    assert axes.get_xlabel() == "Years since centiloids crossed 25"
    (line,) = [line for line in axes.lines if line.get_label() == "Typical participant"]
    assert np.interp(0, *line.get_data()) == pytest.approx(25)


@pytest.mark.parametrize(("threshold", "message"), [(200, "not reached"), (1, "not above the")])
def test_undatable_threshold_raises_input_error(visits, clock, monkeypatch, threshold, message):
    monkeypatch.setattr(
        clock_model, "_fit_parameters", lambda *_: clock.parameters.course.parameters
    )
    with pytest.raises(fe.InputError, match=message):
        fit_clock(visits, threshold)


def test_gap_in_follow_up_at_the_threshold_raises_input_error(visits, clock, monkeypatch):
    monkeypatch.setattr(
        clock_model, "_fit_parameters", lambda *_: clock.parameters.course.parameters
    )
    # Around a gap, the spanned range is the one grid point that is nearest to year 0.
    monkeypatch.setattr(clock_model, "find_spanned_years", lambda *_: (0.1, 0.1))
    with pytest.raises(fe.InputError, match="not reached during follow-up"):
        fit_clock(visits)


def test_unusable_input_raises_one_error(visits):
    with pytest.raises(UsageError, match="threshold takes"):
        fit_clock(visits, None)
    with pytest.raises(fe.InputError, match="Add follow-up"):
        fit_clock(visits.drop_duplicates("person"))
    with pytest.raises(fe.InputError, match="values is high"):
        fit_clock(visits.assign(centiloids="high"))
    with pytest.raises(fe.InputError, match="Cannot estimate the time scale"):
        fit_clock(fe.simulate.marker_cohort(affected_share=0))


def test_values_of_another_tracer_are_not_dated():
    visits = pd.DataFrame({"tracer": ["FTP", "MK6240", None]})
    assert list(_select_tracer(visits, "SUVR", "FTP").index) == [0]
    assert _select_tracer(visits[1:], "SUVR", "FTP").empty
    assert list(_select_tracer(visits[2:], "SUVR", "FTP").index) == [2]

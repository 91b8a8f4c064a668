"""The test for a difference in pace between groups."""

import numpy as np
import pytest

import fastebm_neuro as fe
from fastebm_neuro import validation


def test_pace_ratio_and_onset_difference_are_recovered():
    study = fe.simulate.follow_up_cohort(carriers_pace=1.3, seed=33)
    people = study.people
    time = people["age"] - 5 * people["carrier"]
    timeline = fe.fit_timeline(
        study.values, study.is_control, study.covariates, person=people["person"], time=time
    )
    answer = validation.group_pace(timeline, people["carrier"])
    assert answer.yes
    assert answer.table["low"]["pace"] < 1.3 < answer.table["high"]["pace"]
    is_affected_baseline = (people["visit"] == 0) & (people["time"] > -2)
    onsets = (time - people["time"] / people["pace"])[is_affected_baseline]
    true_difference = np.diff(onsets.groupby(people["carrier"]).mean())[0]
    assert answer.table["estimate"]["onset"] == pytest.approx(true_difference, abs=1.2)
    assert "In the carrier-positive group relative to the carrier-negative group" in answer.text
    assert f"onset was {-answer.table['estimate']['onset']:.1f} years earlier" in answer.text
    null_labels = people["person"].str[-1] < "5"
    expected = validation.group_pace(timeline, null_labels)
    assert expected.p_value > 0.01

    # Add an offset that one group shares, as from an error in a covariate's coefficient.
    z = timeline.visits.z
    offsets = np.outer(null_labels.iloc[timeline.visits.row_indices], 0.05 * z.std(0))
    z += offsets - offsets.mean(0)
    actual = validation.group_pace(timeline, null_labels)
    assert actual.table["estimate"]["pace"] == pytest.approx(
        expected.table["estimate"]["pace"], abs=0.005
    )

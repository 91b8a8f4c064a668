"""Longitudinal consistency of stages."""

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from fastebm_neuro import validation


def test_follow_up_matches_worked_example():
    first_stages = [0, 0, 0, 5, 5, 5, 5, 5, 5, 9]
    last_stages = [0, 0, 2, 6, 7, 8, 9, 6, 6, 8]
    stages = pd.DataFrame({"stage": first_stages + last_stages, "subtype": [1] * 18 + [2, np.nan]})
    people = np.tile(np.arange(10), 2)
    years = np.repeat([70, 72], 10)
    answer = validation.follow_up(stages[::-1], people[::-1], years[::-1])
    expected = {
        "fraction_progressed": 0.7,
        "fraction_stable": 0.2,
        "fraction_regressed": 0.1,
        "stages_per_year": 0.65,
        "subtype_stability": 8 / 9,
    }
    assert answer.table.loc["everyone", list(expected)].to_dict() == expected
    assert answer.yes
    assert f"p = {binomtest(7, 8, alternative='greater').pvalue:.3f}" in answer.text
    assert not validation.follow_up(stages, people, -years).yes

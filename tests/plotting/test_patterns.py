from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import colormaps
from matplotlib.colors import to_hex

import fastebm_neuro as fe
from fastebm_neuro.plotting.brain import NOT_REACHED_COLOR, RegionCollection
from tests.plotting.test_maps import get_region_colors
from tests.support.figures import assert_legible


def test_patterns_share_a_scale_centered_on_zero():
    names = ["ctx-lh-insula", "ctx-lh-precentral", "ctx-lh-postcentral"]
    patterns = pd.DataFrame({"pattern_1": [4, 0, np.nan], "pattern_2": [-2, 1, np.nan]}, names)
    figure = fe.plot_patterns(patterns, views="lateral", flat=True)
    rows = map(get_region_colors, figure.findobj(RegionCollection)[::2])
    for colors, fractions in zip(rows, [(1.0, 0.5), (0.25, 0.625)], strict=True):
        expected = [*map(to_hex, colormaps["RdBu_r"](fractions)), NOT_REACHED_COLOR]
        assert [colors[name] for name in names] == expected


def test_six_patterns_are_legible_in_one_column(tau_cohort):
    leads = np.random.default_rng(0).normal(0, 5, (64, 6))
    leads[0] = np.nan
    columns = [f"pattern_{number}" for number in range(1, 7)]
    patterns = pd.DataFrame(leads, tau_cohort.values.columns, columns)
    assert_legible(fe.plot_patterns(patterns, width="single"))


def test_model_without_patterns_raises_input_error():
    model = fe.load(Path(__file__).parents[1] / "fixtures/model_v1.json")
    with pytest.raises(fe.InputError, match="no patterns"):
        fe.plot_patterns(model)

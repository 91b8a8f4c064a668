"""The layout of every chart at both print widths."""

import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe
from tests.support.figures import assert_legible


@pytest.fixture(scope="module", params=[7, 64, 1000])
def model(request, tau_model):
    """A model with this many features."""
    if request.param == 64:
        return tau_model
    cohort = fe.simulate.sigmoid_cohort(150, request.param, 0.3)
    values = cohort.values.add_prefix("$A marker with a very long and WIDE name$ ")
    return fe.fit(values, cohort.is_control, draws=25, resamples=25)


@pytest.mark.parametrize(("width", "width_mm"), [("single", 89), ("double", 180)])
def test_charts_have_print_width_and_legible_labels(model, width, width_mm):
    diagnoses = pd.Series(np.resize(["CN", "MCI", "Dementia"], len(model.scans)))
    stage_counts = fe.count_stages(model.scans["stage"], diagnoses, len(model.events))
    steps = ["read", "QC not passed", "a long reason " * 9, "fitted"]
    for figure in [
        fe.plot_ranks(model.events, width=width),
        fe.plot_positional_variance(model.positional_variance(), width=width),
        fe.plot_trajectories(model.trajectories(), width=width),
        fe.plot_stages(stage_counts, width=width),
        fe.plot_flow(pd.Series([1642, 49, 392, 1201], steps), width=width),
    ]:
        assert figure.get_figwidth() == pytest.approx(width_mm / 25.4)
        assert_legible(figure)

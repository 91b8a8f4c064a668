"""Panels that share an Axes keep their own features' values."""

import numpy as np
import pytest

import fastebm_neuro as fe
from tests.support.figures import assert_legible


@pytest.mark.parametrize(("measure", "axes_count"), [("suvr", 2), ("volume", 10)])
def test_each_curve_is_under_its_title_with_its_change_point(tau_model, measure, axes_count):
    table = tau_model.trajectories()
    table = table[table["name"].isin(table["name"].unique()[:10])]
    table.attrs["measure"] = measure
    figure = fe.plot_trajectories(table)
    assert_legible(figure)
    assert len(figure.axes) == axes_count
    lines = [line for axes in figure.axes for line in axes.lines]
    panels = zip(table.groupby("name", sort=False), lines[::2], lines[1::2], strict=True)
    for index, ((_, rows), curve, change_point) in enumerate(panels):
        title = figure.texts[index]
        assert title.get_text().startswith(f"{rows['rank'].iloc[0]:.0f}.")
        title_left = title.get_window_extent().x0
        origin = curve.axes.transData.inverted().transform((title_left, 0))[0]
        np.testing.assert_allclose(curve.get_xdata() - origin, rows["percentile"], atol=0.5)
        np.testing.assert_array_equal(curve.get_ydata(), rows["value_mean"])
        expected = rows["change_point"].iloc[0]
        assert change_point.get_xdata()[0] - origin == pytest.approx(expected, abs=0.5)

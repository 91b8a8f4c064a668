import pandas as pd
import pytest
from matplotlib.colors import to_hex

import fastebm_neuro as fe
from fastebm_neuro.plotting.brain import LATER_COLOR, RegionCollection
from fastebm_neuro.plotting.maps import EARLIER_COLOR, NEW_COLOR
from tests.support.figures import assert_legible

ALL_VIEWS = ["lateral", "medial", "ventral", "dorsal"]


def get_region_colors(panel):
    return dict(zip(panel.view.outlines, map(to_hex, panel.get_facecolor()), strict=True))


@pytest.mark.parametrize("width", ["single", "double"])
@pytest.mark.parametrize(
    "style", [{}, {"views": ALL_VIEWS, "coloring": "new"}, {"views": "medial"}]
)
def test_map_labels_are_legible(tau_model, width, style):
    partly_reached = tau_model.events.assign(reached=tau_model.events["rank"] < 40)
    for plot in (fe.plot_cumulative, fe.plot_rank_map, fe.plot_uncertainty_map):
        assert_legible(plot(tau_model.events, width=width, **style))
        assert_legible(plot(partly_reached, width=width, **style))


def test_coloring_new_distinguishes_events_since_previous_cutoff():
    names = ["ctx-lh-insula", "ctx-lh-precentral", "ctx-lh-postcentral"]
    events = pd.DataFrame({"rank": [1, 2, 3]}, names)
    figure = fe.plot_cumulative(events, [1, 2], coloring="new", views="lateral")
    first_row, second_row = map(get_region_colors, figure.findobj(RegionCollection)[::2])
    assert [first_row[name] for name in names] == [NEW_COLOR, LATER_COLOR, LATER_COLOR]
    assert [second_row[name] for name in names] == [EARLIER_COLOR, NEW_COLOR, LATER_COLOR]


def test_regions_with_equal_median_rank_share_color():
    names = ["ctx-lh-insula", "ctx-rh-insula", "ctx-lh-precentral"]
    events = pd.DataFrame({"rank": [1, 2, 3], "rank_median": [1.5, 1.5, 3]}, names)
    left, right = map(
        get_region_colors, fe.plot_rank_map(events, views="lateral").findobj(RegionCollection)
    )
    assert left["ctx-lh-insula"] == right["ctx-rh-insula"] != left["ctx-lh-precentral"]


def test_markers_are_drawn_in_each_row():
    events = pd.DataFrame({"rank": [1, 2, 3]}, ["Left-Amygdala", "pTau", "ctx-lh-insula"])
    figure = fe.plot_cumulative(events, [1, 2])
    panels = map(get_region_colors, figure.findobj(RegionCollection))
    assert [colors["pTau"] == LATER_COLOR for colors in panels if "pTau" in colors] == [True, False]
    texts = [text.get_text() for text in figure.texts]
    assert texts.count("pTau") == 2
    assert "Rank ≤ 2\n2 events" in texts


def test_plot_regions_matches_values_by_name():
    figure = fe.plot_regions({"ctx-rh-insula": 0, "ctx-lh-insula": 5}, colormap="gray", flat=True)
    left, *_, right = map(get_region_colors, figure.findobj(RegionCollection))
    assert left["ctx-lh-insula"] == "#ffffff"
    assert right["ctx-rh-insula"] == "#000000"


def test_plot_regions_rejects_unknown_region_and_keyword():
    with pytest.raises(fe.InputError, match="did you mean ctx-lh-insula"):
        fe.plot_regions({"ctx-lh-insla": 1})
    with pytest.raises(fe.InputError, match="not colour"):
        fe.plot_regions({"ctx-lh-insula": 1}, colour="red")

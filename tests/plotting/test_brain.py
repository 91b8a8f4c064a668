"""Rendered maps against the reference anatomy of tests/support/anatomy.py."""

import numpy as np
import pytest

import fastebm_neuro as fe
from tests.support.anatomy import (
    CORTICAL_CENTROIDS,
    CORTICAL_REGIONS,
    SUBCORTICAL_CENTROIDS,
    create_events,
)
from tests.support.figures import find_colored_pixels, render_panels


@pytest.mark.parametrize("region", CORTICAL_REGIONS)
def test_cortical_region_is_colored_at_its_location(region):
    _, hemisphere, structure = region.split("-")
    side = "Left" if hemisphere == "lh" else "Right"
    other_side = "Right" if hemisphere == "lh" else "Left"
    _, anterior, superior, view = CORTICAL_CENTROIDS[structure]
    panels = render_panels(fe.plot_cumulative(create_events(region), [1]))

    for other_view in ("lateral", "medial"):
        assert np.ptp(panels[f"{other_side} {other_view}"], axis=2).max() < 10
    image = panels[f"{side} {view}"]
    colored_pixels = np.argwhere(np.ptp(image, axis=2) > 60)
    brain_pixels = np.argwhere(image.min(axis=2) < 240)
    y, x = (colored_pixels.mean(axis=0) - brain_pixels.min(axis=0)) / np.ptp(brain_pixels, axis=0)
    faces_left = (side, view) in [("Left", "lateral"), ("Right", "medial")]
    assert (1 - x if faces_left else x) == pytest.approx((anterior + 104) / 173, abs=0.1)
    assert y == pytest.approx((superior + 48) / 127, abs=0.14)


@pytest.mark.parametrize("side", ["Left", "Right"])
def test_subcortical_structures_are_colored_at_their_locations(side):
    names = [f"{prefix}-{name}" for prefix in ("Left", "Right") for name in SUBCORTICAL_CENTROIDS]
    title = f"{side} subcortical"
    centroids = []
    covered_pixels = set()
    for name in SUBCORTICAL_CENTROIDS:
        events = create_events(f"{side}-{name}", [*CORTICAL_REGIONS, *names])
        colored = find_colored_pixels(fe.plot_cumulative(events, [1]))
        assert list(colored) == [title]
        pixels = set(map(tuple, colored[title]))
        assert len(pixels & covered_pixels) < 0.1 * len(pixels)
        covered_pixels |= pixels
        centroids.append(colored[title].mean(axis=0))

    actual = np.array(centroids) * [-1 if side == "Left" else 1, 1]  # the left view faces left
    expected = np.array(list(SUBCORTICAL_CENTROIDS.values()), float)
    actual -= actual.mean(axis=0)
    expected -= expected.mean(axis=0)
    actual *= np.linalg.norm(expected) / np.linalg.norm(actual)
    nearest = np.linalg.norm(actual[:, None] - expected, axis=2).argmin(axis=1)
    assert nearest.tolist() == list(range(len(expected)))

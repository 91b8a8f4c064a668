import numpy as np
import pytest

from fastebm_neuro.atlas import desikan


def test_region_ids_match_freesurfer():
    ids = desikan.load_regions()["id"]
    assert ids["ctx-lh-entorhinal"] == 1006
    assert ids["ctx-rh-insula"] == 2035
    assert ids["Left-Hippocampus"] == 17
    corpus_callosum = 4
    offsets = set(range(1, 36)) - {corpus_callosum}
    expected = {base + offset for base in (1000, 2000) for offset in offsets}
    assert set(desikan.load_cortex()["id"]) == expected


@pytest.mark.parametrize("hemisphere", "LR")
def test_ventral_and_dorsal_views_are_not_mirrored(hemisphere):
    def compute_orientation(view, *structures):
        """Return 1 if the posterior, anterior and lateral `structures` run anticlockwise."""
        outlines = desikan.load_view(hemisphere, view).outlines
        posterior, anterior, lateral = (
            outlines[f"ctx-{hemisphere.lower()}h-{name}"][0].mean(axis=0) for name in structures
        )
        return np.sign(np.linalg.det([anterior - posterior, lateral - posterior]))

    dorsal = compute_orientation("dorsal", "superiorparietal", "superiorfrontal", "supramarginal")
    ventral = compute_orientation("ventral", "lingual", "medialorbitofrontal", "inferiortemporal")
    # Seen from above with anterior up, the left hemisphere's lateral side is on the left.
    assert dorsal == (1 if hemisphere == "L" else -1)
    assert ventral == -dorsal

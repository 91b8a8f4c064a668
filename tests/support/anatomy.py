"""Approximate locations of regions, as a reference that is independent of the atlas files."""

import pandas as pd

# In mm: lateral, anterior and superior. Then the view that shows the region.
CORTICAL_CENTROIDS = {
    "bankssts": (52, -43, 7, "lateral"),
    "caudalanteriorcingulate": (5, 20, 27, "medial"),
    "caudalmiddlefrontal": (36, 11, 46, "lateral"),
    "cuneus": (6, -80, 21, "medial"),
    "entorhinal": (23, -8, -35, "medial"),
    "frontalpole": (9, 65, -11, "medial"),
    "fusiform": (35, -43, -21, "medial"),
    "inferiorparietal": (43, -65, 29, "lateral"),
    "inferiortemporal": (51, -32, -24, "lateral"),
    "insula": (37, -2, -2, "lateral"),
    "isthmuscingulate": (7, -45, 19, "medial"),
    "lateraloccipital": (30, -88, 0, "lateral"),
    "lateralorbitofrontal": (24, 30, -16, "lateral"),
    "lingual": (14, -67, -5, "medial"),
    "medialorbitofrontal": (6, 37, -16, "medial"),
    "middletemporal": (58, -26, -13, "lateral"),
    "paracentral": (8, -28, 57, "medial"),
    "parahippocampal": (25, -32, -18, "medial"),
    "parsopercularis": (46, 16, 13, "lateral"),
    "parsorbitalis": (43, 42, -13, "lateral"),
    "parstriangularis": (46, 32, 3, "lateral"),
    "pericalcarine": (12, -81, 6, "medial"),
    "postcentral": (44, -22, 46, "lateral"),
    "posteriorcingulate": (5, -18, 38, "medial"),
    "precentral": (39, -10, 43, "lateral"),
    "precuneus": (10, -58, 38, "medial"),
    "rostralanteriorcingulate": (5, 37, 1, "medial"),
    "rostralmiddlefrontal": (33, 44, 17, "lateral"),
    "superiorfrontal": (12, 27, 42, "medial"),
    "superiorparietal": (23, -62, 51, "lateral"),
    "superiortemporal": (53, -15, -4, "lateral"),
    "supramarginal": (52, -36, 33, "lateral"),
    "temporalpole": (30, 12, -36, "medial"),
    "transversetemporal": (44, -21, 8, "lateral"),
}
CORTICAL_REGIONS = [f"ctx-{side}h-{name}" for side in "lr" for name in CORTICAL_CENTROIDS]
# In mm of MNI space, as stereotactic atlases give them: anterior and superior.
SUBCORTICAL_CENTROIDS = {
    "Thalamus": (-19, 7),
    "Caudate": (9, 10),
    "Putamen": (1, 0),
    "Pallidum": (-4, -1),
    "Hippocampus": (-22, -14),
    "Amygdala": (-4, -19),
    "Accumbens-area": (11, -7),
}


def create_events(first_name, names=CORTICAL_REGIONS):
    """Return an events table in which `first_name` has rank 1 and the other `names` rank 60."""
    ranks = pd.Series([1 if name == first_name else 60 for name in names], names)
    return pd.DataFrame({"rank": ranks, "rank_median": ranks})

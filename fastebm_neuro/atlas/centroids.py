"""The location of each region."""

import numpy as np
import pandas as pd

from fastebm_neuro.atlas import desikan
from fastebm_neuro.atlas.atlas import HEMISPHERES, Atlas


def compute_centroids(atlas: Atlas) -> pd.DataFrame:
    """Return x, y and z in mm by base parcel: means over fsaverage5's pial vertices, or voxels."""
    names = desikan.load_regions().reset_index().set_index("id")["name"]
    with np.load(desikan.locate_file("coordinates.npz")) as arrays:
        tables = [pd.DataFrame(arrays["subcortical"], names[arrays["subcortical_ids"]])]
        tables += [pd.DataFrame(arrays[x], atlas.get_vertex_labels(x)) for x in HEMISPHERES]
    centroids = pd.concat(tables).astype(float).groupby(level=0).mean()
    return centroids.reindex(atlas.base_parcels.index).set_axis(["x", "y", "z"], axis=1)

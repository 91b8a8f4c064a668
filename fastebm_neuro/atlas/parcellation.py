"""Build an atlas from a user's fsaverage5 parcellation and the built-in subcortical structures."""

import re
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import pandas as pd

from fastebm_neuro.atlas import desikan
from fastebm_neuro.atlas.atlas import BILATERAL, HEMISPHERES, SUBCORTICAL, Atlas, View
from fastebm_neuro.atlas.outlines import find_bounding_boxes, smooth_labels, trace_outline

SMOOTHING_SIGMA = 3.0  # pixels of a view; about half the distance between adjacent vertices
CORTEX_PREFIX = re.compile(r"^ctx-(?:[lr]h-)?")
VertexLabels = dict[str, tuple[str, ...]]  # each vertex's parcel name, by hemisphere


def build_atlas(
    name: str, parcel_names: dict[str, list[str]], vertex_numbers: dict[str, list[int]]
) -> Atlas:
    """Build an atlas from two dictionaries with the keys "L" and "R".

    `vertex_numbers` has each vertex's one-based index in `parcel_names`, or 0 on the medial wall.
    """
    cortex = pd.concat(
        _match_desikan_regions(hemisphere, parcel_names[hemisphere], vertex_numbers[hemisphere])
        for hemisphere in HEMISPHERES
    )
    cortex = cortex.assign(
        id=np.arange(1, len(cortex) + 1),
        label=cortex.index.str.replace(CORTEX_PREFIX, "", regex=True),
        bilateral_name=cortex.index.str.replace(CORTEX_PREFIX, "ctx-", regex=True),
    )
    regions = pd.concat([cortex, desikan.load_regions().query("lobe == @SUBCORTICAL")])
    bilateral_names = regions["bilateral_name"]
    composites = {BILATERAL: bilateral_names[bilateral_names.duplicated(keep=False)]}
    parcels = desikan.build_parcel_table(regions, composites)
    # A name such as 7Networks_LH_Vis_1 already states its hemisphere.
    parcels["title"] = parcels["title"].mask(parcels.index == parcels["label"], parcels["label"])
    vertex_labels = {
        hemisphere: tuple(np.array(["", *names])[vertex_numbers[hemisphere]].tolist())
        for hemisphere, names in parcel_names.items()
    }
    return Atlas(
        parcel_type="regions",
        name=name,
        label=re.sub("[^A-Za-z0-9]", "", name)[:40] or "own",
        parcels=parcels,
        table_columns=desikan.REGION_TABLE_COLUMNS,
        get_vertex_labels=partial(_get_vertex_labels, vertex_labels),
        load_view=partial(_load_view, vertex_labels),
        composites=composites,
        is_builtin=False,
    )


def get_build_arguments(atlas: Atlas) -> dict[str, object]:
    """Return the arguments with which `build_atlas` rebuilds `atlas`, in order."""
    parcel_names = {}
    vertex_numbers = {}
    for hemisphere, parcels in atlas.cortex.groupby("hemisphere"):
        labels = atlas.get_vertex_labels(hemisphere)
        parcel_names[hemisphere] = list(parcels.index)
        vertex_numbers[hemisphere] = parcels.index.get_indexer(labels) + 1
    return {"name": atlas.name, "parcel_names": parcel_names, "vertex_numbers": vertex_numbers}


def _match_desikan_regions(hemisphere: str, names: list[str], numbers: list[int]) -> pd.DataFrame:
    """Give each parcel the lobe, Braak stage and structure of the region that it overlaps most."""
    vertices = pd.DataFrame({"parcel": numbers, "id": desikan.load_vertex_ids(hemisphere)})
    overlaps = vertices[vertices["id"] > 0].value_counts().reset_index()  # largest first
    ids = overlaps.drop_duplicates("parcel").set_index("parcel")["id"]
    ids = ids.reindex(range(1, len(names) + 1))
    attributes = desikan.load_cortex().set_index("id").reindex(ids)[["lobe", "braak", "structure"]]
    return attributes.set_axis(names).assign(hemisphere=hemisphere)


def _get_vertex_labels(vertex_labels: VertexLabels, hemisphere: str) -> np.ndarray:
    return np.array(vertex_labels[hemisphere], object)


def _load_view(vertex_labels: VertexLabels, hemisphere: str, view_name: str) -> View:
    view = desikan.load_view(hemisphere, view_name)
    return view if view_name == SUBCORTICAL else _trace_parcels(view, vertex_labels[hemisphere])


@lru_cache(16)
def _trace_parcels(view: View, vertex_labels: tuple[str, ...]) -> View:
    """Return `view` with the outlines of the parcels in `vertex_labels`."""
    parcel_indices, names = pd.factorize(np.array(vertex_labels, object))
    numbers = np.append(parcel_indices + 1, 0)  # the vertex index -1 selects the background, 0
    image = smooth_labels(numbers[view.nearest_vertices], SMOOTHING_SIGMA)
    mm_per_pixel = view.width / image.shape[1]
    outlines = {}
    for number, (rows, columns) in find_bounding_boxes(image, margin=4):
        mask = image[rows, columns] == number
        points, codes = trace_outline(mask, sigma=0.8, tolerance=0.3, min_points=12)
        if len(points):
            offset = np.array([columns.start, rows.start])
            outlines[names[number - 1]] = ((points + offset + 0.5) * mm_per_pixel, codes)
    return replace(view, outlines=outlines)

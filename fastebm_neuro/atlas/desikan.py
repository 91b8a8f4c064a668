"""The built-in atlases: the Desikan-Killiany regions, and their fsaverage5 vertices."""

import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.atlas.atlas import BILATERAL, HEMISPHERES, N_VERTICES, SUBCORTICAL, Atlas, View

ATLAS_NAME = "Desikan-Killiany"
ATLAS_LABEL = "DK"
REGION_TABLE_COLUMNS = ("id", "hemisphere", "lobe", "braak")
VERTEX_NAME = re.compile(r"[lr]h-v\d{5}")
META_TEMPORAL = ("entorhinal", "amygdala", "fusiform", "inferiortemporal", "middletemporal")
COMPOSITES = ("braak", "lobes")
REGION_SET_EXCLUSIONS = {
    "dk68": (),
    "dk64": ("frontalpole", "temporalpole"),
    "dkt62": ("frontalpole", "temporalpole", "bankssts"),
}


def locate_file(name: str) -> Path:
    directory = distribution("fastebm-neuro").locate_file("fastebm_neuro/atlases/desikan_killiany")
    return Path(str(directory), name)


@cache
def load_regions() -> pd.DataFrame:
    """Return the 82 regions, indexed by FreeSurfer name.

    The columns are id, hemisphere, structure, lobe, braak, label, volume (mm³), aliases and
    bilateral_name.
    """
    table = pd.read_csv(locate_file("regions.tsv"), sep="\t", index_col="name")
    bilateral_names = table.index.str.replace(r"[lr]h-|Left-|Right-", "", regex=True)
    return table.assign(bilateral_name=bilateral_names)


@cache
def load_cortex() -> pd.DataFrame:
    """Return the 68 cortical rows of `load_regions()`."""
    regions = load_regions()
    return regions[regions["lobe"] != SUBCORTICAL]


def get_region_set(name: str) -> list[str]:
    """Return the region names of "dk68", "dk64" or "dkt62"."""
    cortex = load_cortex()
    return list(cortex.index[~cortex["structure"].isin(REGION_SET_EXCLUSIONS[name])])


@cache
def load_vertex_ids(hemisphere: str) -> np.ndarray:
    """Return each vertex's FreeSurfer id, shape (N_VERTICES,); 0 on the medial wall."""
    import nibabel

    path = locate_file(f"atlas-desikankilliany-{hemisphere.lower()}h.label.gii.gz")
    image: Any = nibabel.load(path)
    ids = load_cortex().query("hemisphere == @hemisphere").set_index("structure")["id"]
    # The file's label keys are not FreeSurfer ids, so they are joined by structure name.
    structures = image.labeltable.get_labels_as_dict()
    id_by_key = np.zeros(max(structures) + 1, np.int32)
    for key, structure in structures.items():
        id_by_key[key] = 0 if structure == "unknown" else ids[structure]
    return id_by_key[image.agg_data()]


def _get_names_by_id() -> dict[int, str]:
    regions = load_regions()
    return dict(zip(regions["id"], regions.index, strict=True)) | {0: ""}


@cache
def _get_region_labels(hemisphere: str) -> np.ndarray:
    names = _get_names_by_id()
    return np.array([names[region_id] for region_id in load_vertex_ids(hemisphere)], object)


@cache
def _get_vertex_labels(hemisphere: str) -> np.ndarray:
    names = [f"{hemisphere.lower()}h-v{index:05d}" for index in range(N_VERTICES)]
    return np.where(load_vertex_ids(hemisphere) > 0, np.array(names, object), "")


@cache
def load_view(hemisphere: str, view: str) -> View:
    """Read one precomputed projection, such as ("L", "lateral")."""
    prefix = f"{hemisphere}_{view}"
    with np.load(locate_file("views.npz")) as arrays:
        width, height = arrays[f"{prefix}_size"]
        ids = arrays[f"{prefix}_ids"]
        points = arrays[f"{prefix}_points"]
        codes = arrays[f"{prefix}_codes"]
        shading = arrays[f"{prefix}_shading"]
        nearest_vertices = arrays[f"{prefix}_nearest"]
        positions = arrays.get(f"{prefix}_captions", [])
    names = _get_names_by_id()
    outlines = {
        names[region_id]: (points[ids == region_id], codes[ids == region_id])
        for region_id in pd.unique(ids)
    }
    caption_positions = dict(zip(outlines, positions, strict=False))
    return View(width, height, outlines, shading, hemisphere, nearest_vertices, caption_positions)


@cache
def load_region_atlas() -> Atlas:
    """Return the atlas of the 82 regions and their composites."""
    regions = load_regions()
    cortex = load_cortex()
    composites = {
        BILATERAL: regions["bilateral_name"],
        "braak": ("braak-" + regions["braak"]).dropna(),
        "lobes": "lobe-" + cortex["hemisphere"].str.lower() + "h-" + cortex["lobe"],
        f"{BILATERAL} lobes": "lobe-" + cortex["lobe"],
    }
    return Atlas(
        parcel_type="regions",
        name=ATLAS_NAME,
        label=ATLAS_LABEL,
        parcels=build_parcel_table(regions, composites),
        table_columns=REGION_TABLE_COLUMNS,
        get_vertex_labels=_get_region_labels,
        load_view=load_view,
        composites=composites,
    )


def build_parcel_table(regions: pd.DataFrame, composites: dict[str, pd.Series]) -> pd.DataFrame:
    """Return `Atlas.parcels`: `regions`, followed by a row for each composite.

    A composite has no id. It has each other attribute on which its members agree.
    """
    regions = regions.assign(is_cortical=regions["lobe"] != SUBCORTICAL)
    memberships = pd.concat(composites, names=["kind", "member"]).rename("name").reset_index()
    members = memberships.join(regions, "member").drop(columns="member").groupby("name", sort=False)
    shared = members.first().where(members.nunique() == 1)
    kind = shared.pop("kind")
    lobe_labels = shared["lobe"].replace({"insula": "insular"}) + " cortex"
    labels = shared["label"].where(kind == BILATERAL, lobe_labels)
    composite_rows = shared.assign(
        id=np.nan,
        label=labels.mask(kind == "braak", "Braak " + shared["braak"]),
        hemisphere=shared["hemisphere"].fillna("both"),
        bilateral_name=shared.index.str.replace(r"-[lr]h-", "-", regex=True),
        is_cortical=members["is_cortical"].any(),
    )
    table = pd.concat([regions, composite_rows]).rename_axis("name")
    titles = (table["hemisphere"].map(HEMISPHERES) + " ").fillna("") + table["label"]
    return table.astype({"id": "Int64"}).assign(title=titles.str[0].str.upper() + titles.str[1:])


@cache
def load_vertex_atlas() -> Atlas:
    """Return the atlas of the vertices outside the medial wall, with names such as lh-v00123."""
    tables = []
    for hemisphere in HEMISPHERES:
        indices = np.flatnonzero(load_vertex_ids(hemisphere))
        names = _get_vertex_labels(hemisphere)[indices]
        columns = {"vertex": indices, "region": _get_region_labels(hemisphere)[indices]}
        table = pd.DataFrame(columns, names)
        tables.append(table.assign(hemisphere=hemisphere, bilateral_name=names))
    parcels = pd.concat(tables)
    parent = load_region_atlas()
    titles = parcels["region"].map(parent.get_title) + ", vertex " + parcels["vertex"].astype(str)
    return Atlas(
        parcel_type="vertices",
        name=ATLAS_NAME,
        label=ATLAS_LABEL,
        parcels=parcels.assign(title=titles, is_cortical=True),
        table_columns=("hemisphere", "vertex", "region"),
        get_vertex_labels=_get_vertex_labels,
        load_view=load_view,
        parent=parent,
    )


def resolve_atlas(table: pd.DataFrame | pd.Series, atlas: Atlas | None = None) -> Atlas:
    """Return `atlas`, or else `table.attrs["atlas"]`, or else the one that its index implies."""
    return atlas or table.attrs.get("atlas") or infer_atlas(table.index)


def infer_atlas(names: pd.Index) -> Atlas:
    """Return the vertex atlas if `names` has a vertex name, and otherwise the region atlas."""
    has_vertices = any(
        isinstance(name, str) and VERTEX_NAME.fullmatch(name) for name in names.tolist()
    )
    return load_vertex_atlas() if has_vertices else load_region_atlas()

"""Export regional values to other tools: nilearn's SurfaceImage and FreeSurfer's .annot."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.atlas.atlas import HEMISPHERES, Atlas
from fastebm_neuro.atlas.desikan import resolve_atlas
from fastebm_neuro.atlas.parcellation import CORTEX_PREFIX
from fastebm_neuro.config.settings import DEFAULTS
from fastebm_neuro.estimators import event_table
from fastebm_neuro.estimators.model import Model, get_events_and_atlas
from fastebm_neuro.exceptions import UsageError, format_truncated_list
from fastebm_neuro.plotting.rank_scale import create_rank_scale

UNLABELLED_COLOR = (128, 128, 128)
BLACK = (0, 0, 0)


def to_surface_image(
    values: pd.Series, mesh: str = "inflated", *, atlas: Atlas | None = None
) -> Any:
    """Project values onto fsaverage5, for nilearn.plotting.

    Parameters
    ----------
    values
        Indexed by region or vertex, such as `model.events.query("reached")["rank"]`.
    mesh
        The name of one of nilearn's fsaverage meshes, such as pial.
    atlas
        The atlas of the features. By default, the model's, or the built-in one with their names.

    Returns
    -------
    SurfaceImage
        Vertices without a value hold NaN.
    """
    from nilearn.datasets import load_fsaverage
    from nilearn.surface import SurfaceImage

    meshes = load_fsaverage("fsaverage5")
    if mesh not in meshes:
        raise UsageError(f"mesh takes {format_truncated_list(meshes)}, not {mesh!r}.")
    atlas = resolve_atlas(values, atlas)
    atlas.check_mappable(values.index, cortex=True)
    data = {
        hemisphere_name: atlas.project_to_vertices(values, hemisphere)
        for hemisphere, hemisphere_name in HEMISPHERES.items()
    }
    return SurfaceImage(meshes[mesh], data)


def write_annot(
    events: Model | pd.DataFrame,
    directory: str | Path,
    colormap: str = DEFAULTS.colormap,
    *,
    atlas: Atlas | None = None,
) -> None:
    """Write lh.rank.annot and rh.rank.annot for fsaverage5, with labels such as 03_entorhinal.

    Regions that are not reached have no label. Ranks of vertices are written as overlays instead,
    lh.rank.mgh and rh.rank.mgh.

    Parameters
    ----------
    events
        A model, or its `events`.
    directory
        The directory to write in, which is created if necessary.
    colormap
        The name of the matplotlib colormap for the ranks.
    atlas
        The atlas of the features. By default, the model's, or the built-in one with their names.
    """
    from nibabel import freesurfer

    events, atlas = get_events_and_atlas(events, atlas)
    atlas.check_mappable(events.index, cortex=True)
    color_scale = create_rank_scale(event_table.get_last_rank(events), colormap)
    digit_count = len(str(len(events)))
    ranks = event_table.select_reached(events)["rank"]
    Path(directory).mkdir(parents=True, exist_ok=True)
    for hemisphere in HEMISPHERES:
        stem = Path(directory, f"{hemisphere.lower()}h.rank")
        if atlas.parent:
            overlay = np.nan_to_num(atlas.project_to_vertices(ranks, hemisphere))
            image = freesurfer.MGHImage(overlay.astype(np.float32)[:, None, None], np.eye(4))
            image.to_filename(f"{stem}.mgh")
            continue
        region_ranks = atlas.expand_to_cortex(ranks).astype(int)
        in_hemisphere = atlas.get_attribute(region_ranks.index, "hemisphere") == hemisphere
        region_ranks = region_ranks[in_hemisphere].sort_values()
        label_names = [
            f"{rank:0{digit_count}d}_{CORTEX_PREFIX.sub('', region)}"
            for region, rank in region_ranks.items()
        ]
        label_indices = pd.Series(np.arange(1, len(region_ranks) + 1), region_ranks.index)
        freesurfer.write_annot(
            f"{stem}.annot",
            np.nan_to_num(atlas.project_to_vertices(label_indices, hemisphere)).astype(int),
            _build_color_table(color_scale.to_rgba(region_ranks.to_numpy(), bytes=True)),
            ["unknown", *label_names],
        )


def _build_color_table(label_colors: np.ndarray) -> np.ndarray:
    """Convert RGBA bytes, shape (n_labels, 4), to an .annot table, shape (n_labels + 1, 4).

    The format identifies a label by its colour, so no two may be equal, and none black. Such a
    colour has the low bits of its green and blue changed.
    """
    colors = [UNLABELLED_COLOR]
    for red, green, blue, _ in label_colors.tolist():
        candidates = ((red, green ^ step % 32, blue ^ step // 32) for step in range(1024))
        colors.append(next(color for color in candidates if color not in [*colors, BLACK]))
    return np.pad(colors, [(0, 0), (0, 1)])  # the last column is the transparency

"""Read one scan's values on fsaverage5, from a GIFTI or MGH file for each hemisphere."""

import io
import re
import zlib
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import numpy as np
import pandas as pd

from fastebm_neuro.atlas import desikan
from fastebm_neuro.atlas.atlas import HEMISPHERES, N_VERTICES, Atlas
from fastebm_neuro.exceptions import InputError
from fastebm_neuro.io.bids.frames import UnusableScanError

MAX_FILE_BYTES = 8 << 20
_LEFT_LETTER = re.compile(r"(?<=hemi-)L(?=[_.])|(?<![A-Za-z0-9])l(?=h[_.])")


def find_right_hemisphere(left_path: Path) -> Path:
    """Return the file of the right hemisphere that corresponds to `left_path`."""
    right_name = _LEFT_LETTER.sub(lambda match: {"L": "R", "l": "r"}[match[0]], left_path.name)
    right_path = left_path.with_name(right_name)
    if right_path == left_path or not right_path.exists():
        raise UnusableScanError("no file for the right hemisphere")
    return right_path


def read_surfaces(left_path: Path, right_path: Path) -> np.ndarray:
    """Return the values outside the medial wall, shape (n_vertices,), the left hemisphere first."""
    values = [
        _load_surface(path, hemisphere)[desikan.load_vertex_ids(hemisphere) > 0]
        for hemisphere, path in zip(HEMISPHERES, (left_path, right_path), strict=True)
    ]
    return np.concatenate(values)


def compute_parcel_means(values: np.ndarray, atlas: Atlas) -> dict[str, float]:
    """Average the result of `read_surfaces` by parcel. A 0 marks an unsampled vertex."""
    vertex_parcels = [
        atlas.get_vertex_labels(hemisphere)[desikan.load_vertex_ids(hemisphere) > 0]
        for hemisphere in HEMISPHERES
    ]
    sampled_values = pd.Series(values, dtype=float).where(np.isfinite(values) & (values != 0))
    means = sampled_values.groupby(np.concatenate(vertex_parcels)).mean()
    return means.reindex(atlas.cortex.index).to_dict()


def _load_surface(path: Path, hemisphere: str) -> np.ndarray:
    """Return the float32 value of each fsaverage5 vertex."""
    import nibabel
    from nibabel.filebasedimages import ImageFileError
    from nibabel.freesurfer.mghformat import MGHError
    from nibabel.spatialimages import HeaderDataError

    remedy = (
        "Give one value for each fsaverage5 vertex, as mri_surf2surf --trgsubject fsaverage5 does."
    )
    parse_errors = (OSError, EOFError, ValueError, KeyError, TypeError, zlib.error, ExpatError)
    is_gifti = path.suffix.lower() == ".gii"
    image: Any
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"over {MAX_FILE_BYTES >> 20} MB")
        if is_gifti:  # allocating nibabel's default buffer takes longer than parsing the file
            file_map = {"image": nibabel.FileHolder(fileobj=io.BytesIO(path.read_bytes()))}
            image = nibabel.GiftiImage.from_file_map(file_map, buffer_size=1 << 16)
        else:
            with nibabel.openers.ImageOpener(str(path)) as file:
                image = nibabel.MGHImage.from_bytes(file.read(MAX_FILE_BYTES))
        values = np.asarray(image.agg_data() if is_gifti else image.dataobj, np.float32).ravel()
    except (*parse_errors, ImageFileError, HeaderDataError, MGHError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"Cannot read {path} ({cause}). {remedy}") from None
    if len(values) != N_VERTICES:
        raise InputError(f"{path} has {len(values):,} values, not {N_VERTICES:,}. {remedy}")
    structure = image.meta.get("AnatomicalStructurePrimary", "") if is_gifti else ""
    if structure.startswith("Cortex") and not structure.startswith(f"Cortex{hemisphere}"):
        raise InputError(
            f"{path} has AnatomicalStructurePrimary {structure}. Check the files' names."
        )
    return values

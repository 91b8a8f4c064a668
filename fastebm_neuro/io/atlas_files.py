"""Read a surface parcellation from a FreeSurfer .annot or GIFTI label file for each hemisphere."""

import re
import zlib
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import numpy as np

from fastebm_neuro.atlas import desikan
from fastebm_neuro.atlas.atlas import HEMISPHERES, N_VERTICES, Atlas
from fastebm_neuro.atlas.parcellation import build_atlas
from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.exceptions import InputError, MissingInputError, format_option

MAX_FILE_BYTES = 16 << 20
MAX_PARCELS = 1000  # in one hemisphere
# The first vertices of these two surfaces are those of fsaverage5.
FSAVERAGE6_VERTEX_COUNT = 40_962
FSAVERAGE_VERTEX_COUNT = 163_842
# Matches normalized labels. Subdivided atlases add affixes to these too, as in unknown_part1.
BACKGROUND_LABEL = re.compile(
    r"(?:[lr]h?)?(none)?|.*(unknown|background|corpuscallosum|medialwall).*"
)
HEMISPHERE_TOKEN = re.compile(
    r"(?<![a-z0-9])(?:hemi-)?(l|r)(?:h|eft|ight)?(?![a-z0-9])", re.IGNORECASE
)
MIN_NEIGHBOR_AGREEMENT = 0.25  # the fraction of adjacent vertex pairs that share a parcel
MEDIAL_WALL_MARGIN = 0.25  # by which the other hemisphere's medial wall must fit better


def read_atlas(left: str | Path, right: str | Path) -> Atlas:
    """Read a parcellation of fsaverage or fsaverage5, such as Schaefer's or Destrieux's.

    Parameters
    ----------
    left, right
        An .annot or .label.gii file for each hemisphere.

    Returns
    -------
    Atlas
        For `atlas=`. A label that both files have gives the names ctx-lh-LABEL and ctx-rh-LABEL;
        where they share none, the labels are the names.
    """
    paths = dict(zip(HEMISPHERES, [Path(left), Path(right)], strict=True))
    parcel_names = {}
    vertex_parcels = {}
    for hemisphere, path in paths.items():
        names, parcel_numbers = _read_parcels(path, hemisphere)
        parcel_names[hemisphere] = names
        vertex_parcels[hemisphere] = parcel_numbers.tolist()
    if set(parcel_names["L"]) & set(parcel_names["R"]):
        parcel_names = {
            hemisphere: [f"ctx-{hemisphere.lower()}h-{name}" for name in names]
            for hemisphere, names in parcel_names.items()
        }
    _check_distinct_names(parcel_names, paths)
    return build_atlas(_derive_atlas_name(paths["L"]), parcel_names, vertex_parcels)


def _derive_atlas_name(path: Path) -> str:
    stem = re.sub(r"(\.label)?\.(annot|gii)$", "", path.name, flags=re.IGNORECASE)
    if match := re.search(r"atlas-([A-Za-z0-9]+)", stem):
        return match[1]
    return HEMISPHERE_TOKEN.sub("", stem).strip("._- ") or "own"


def _check_distinct_names(parcel_names: dict[str, list[str]], paths: dict[str, Path]) -> None:
    names_by_key = {
        normalize_label(name): name for name in desikan.load_region_atlas().subcortex.index
    }
    for hemisphere, names in parcel_names.items():
        for name in names:
            first_name = names_by_key.setdefault(normalize_label(name), name)
            if first_name != name:
                raise InputError(
                    f"{paths[hemisphere]}: {name} and {first_name} differ only in case or "
                    "punctuation, so column headers cannot distinguish them. Rename one."
                )


def _read_parcels(path: Path, hemisphere: str) -> tuple[list[str], np.ndarray]:
    """Return the non-empty parcels' names, and each fsaverage5 vertex's parcel number.

    The numbers have shape (n_vertices,) and count from 1, with 0 for the background.
    """
    vertex_ids, labels_by_id, structure = _load_label_file(path)
    if len(vertex_ids) not in (N_VERTICES, FSAVERAGE6_VERTEX_COUNT, FSAVERAGE_VERTEX_COUNT):
        raise InputError(
            f"{path} labels {len(vertex_ids):,} vertices, where fsaverage has "
            f"{FSAVERAGE_VERTEX_COUNT:,} and fsaverage5 {N_VERTICES:,}. Resample it, as "
            "mri_surf2surf --sval-annot does."
        )
    used_ids = set(vertex_ids.tolist())
    parcel_labels = {
        label_id: label
        for label_id, label in labels_by_id.items()
        if label_id in used_ids and not BACKGROUND_LABEL.fullmatch(normalize_label(label))
    }
    names = list(dict.fromkeys(parcel_labels.values()))
    if not 1 <= len(names) <= MAX_PARCELS:
        raise InputError(f"{path} names {len(names):,} parcels. Give 1 to {MAX_PARCELS:,}.")
    numbers_by_id = {label_id: names.index(label) + 1 for label_id, label in parcel_labels.items()}
    parcel_numbers = np.array(
        [numbers_by_id.get(label_id, 0) for label_id in vertex_ids[:N_VERTICES].tolist()]
    )
    _check_hemisphere(path, hemisphere, structure, names, parcel_numbers)
    _check_contiguity(path, hemisphere, parcel_numbers)
    return names, parcel_numbers


def _load_label_file(path: Path) -> tuple[np.ndarray, dict[int, str], str]:
    """Return each vertex's label id, the label by id, and GIFTI's anatomical structure or ""."""
    import nibabel

    if not path.is_file():
        raise MissingInputError(f"{path} does not exist. Check {format_option('atlas')}.")
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"over {MAX_FILE_BYTES >> 20} MB")
        if path.suffix.lower() == ".gii":
            image: Any = nibabel.GiftiImage.from_bytes(path.read_bytes())
            (array,) = image.darrays
            structure = image.meta.get("AnatomicalStructurePrimary", "")
            return array.data.ravel(), image.labeltable.get_labels_as_dict(), structure
        with np.errstate(over="raise"):
            vertex_ids, color_table, labels = nibabel.freesurfer.read_annot(path, orig_ids=True)
        label_ids = color_table[:, 4].tolist()
        return vertex_ids, dict(zip(label_ids, map(bytes.decode, labels), strict=True)), ""
    except (OSError, ValueError, LookupError, ArithmeticError, zlib.error, ExpatError) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"Cannot read {path} ({cause}). {format_option('atlas')} takes an .annot or a "
            ".label.gii file for each hemisphere."
        ) from None


def _check_hemisphere(
    path: Path, hemisphere: str, structure: str, names: list[str], parcel_numbers: np.ndarray
) -> None:
    """Raise InputError if the file's name, metadata, labels or medial wall show the other one."""
    other = "R" if hemisphere == "L" else "L"

    def is_other_hemisphere(text: str) -> bool:
        return [token.upper() for token in HEMISPHERE_TOKEN.findall(text)] == [other]

    def compute_wall_overlap(side: str) -> float:
        return (parcel_numbers[desikan.load_vertex_ids(side) == 0] == 0).mean()

    if (
        is_other_hemisphere(path.name)
        or is_other_hemisphere(structure.removeprefix("Cortex"))
        or all(map(is_other_hemisphere, names))
        or compute_wall_overlap(other) > compute_wall_overlap(hemisphere) + MEDIAL_WALL_MARGIN
    ):
        raise InputError(
            f"{path} is of the {HEMISPHERES[other]} hemisphere. {format_option('atlas')} takes "
            "the left file, and then the right."
        )


def _check_contiguity(path: Path, hemisphere: str, parcel_numbers: np.ndarray) -> None:
    """Detect another surface's vertex order, under which adjacent vertices share no parcel."""
    pixel_vertices = desikan.load_view(hemisphere, "lateral").nearest_vertices
    pairs = np.stack([pixel_vertices[1:], pixel_vertices[:-1]]).reshape(2, -1)
    is_adjacent = (pairs >= 0).all(axis=0) & (pairs[0] != pairs[1])
    parcels, neighbor_parcels = parcel_numbers[pairs[:, is_adjacent]]
    agreement_count = ((parcels == neighbor_parcels) & (parcels > 0)).sum()
    if agreement_count < MIN_NEIGHBOR_AGREEMENT * (parcels > 0).sum():
        raise InputError(
            f"{path}: its parcels would be scattered on fsaverage, so they are of another "
            "surface, such as fs_LR. Resample them to fsaverage."
        )

"""Compute the regional means of a PET image under its aparc+aseg."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np

from fastebm_neuro.exceptions import InputError
from fastebm_neuro.io.bids.formats import RegionalValues
from fastebm_neuro.io.bids.frames import FrameSelector, UnusableScanError, Window
from fastebm_neuro.io.reference import normalize_region_label

MAX_VOXELS = 1 << 30  # over all frames
MIN_CORTICAL_COVERAGE = 0.9  # the fraction of the cortical volume in the field of view
CORTICAL_ID_OFFSET = 1000  # FreeSurfer's cortical label ids are above it


def read_image(path: Path, labels_path: Path, frame_selector: FrameSelector) -> RegionalValues:
    """Return the mean uptake and the volume (mm3) of each label. The grids may differ."""
    from nibabel import Nifti1Image
    from nilearn.image import resample_img

    pet, pet_affine = _load_volume(path)
    labels, labels_affine = _load_volume(labels_path)
    is_integer = (labels == labels.round()).all()
    if labels.ndim != 3 or not is_integer or not (labels > CORTICAL_ID_OFFSET).any():
        raise InputError(
            f"{labels_path} has no aparc+aseg labels. Resample them by nearest neighbour."
        )
    pet = pet.reshape(*pet.shape[:3], -1)
    weights, window = frame_selector.compute_sidecar_weights(pet.shape[3], str(path))
    pet = pet[..., weights > 0] @ weights[weights > 0]

    labels = labels.astype(np.int32)
    label_ids, voxel_counts = np.unique(labels[labels > 0], return_counts=True)
    volumes = voxel_counts * abs(np.linalg.det(labels_affine))
    if pet.shape != labels.shape or not np.allclose(pet_affine, labels_affine, atol=1e-3):
        resampled = resample_img(
            Nifti1Image(labels, labels_affine),
            pet_affine,
            pet.shape,
            "nearest",
            force_resample=True,
            copy_header=True,
        )
        labels = np.asarray(resampled.dataobj)

    # Zero or NaN marks a voxel outside the field of view.
    pet = np.nan_to_num(pet, posinf=0, neginf=0)
    labels = np.where(pet != 0, labels, 0).clip(0).astype(np.int32)
    covered_counts = np.bincount(labels.ravel(), minlength=label_ids.max() + 1)[label_ids]
    coverage = covered_counts * abs(np.linalg.det(pet_affine)) / volumes
    cortical_volumes = np.where(label_ids > CORTICAL_ID_OFFSET, volumes, 0)
    if np.average(coverage, weights=cortical_volumes) < MIN_CORTICAL_COVERAGE:
        raise UnusableScanError(f"the image does not cover the cortex of {labels_path.name}")

    means = _compute_label_means(pet, labels, pet_affine)
    names = np.array([normalize_region_label(str(label_id)) for label_id in label_ids])
    return RegionalValues(
        dict(zip(names[covered_counts > 0].tolist(), means.tolist(), strict=True)),
        dict(zip(names.tolist(), volumes.tolist(), strict=True)),
        window,
    )


def read_gtm_means(
    path: Path, frame_selector: FrameSelector, row_count: int
) -> tuple[np.ndarray, Window | None]:
    """Average the frames in PetSurfer's gtm.nii.gz; gtm.stats.dat holds only the first.

    The result has shape (row_count,), in the row order of gtm.stats.dat.
    """
    uptake = _load_volume(path)[0]
    if uptake.shape[:3] != (row_count, 1, 1):
        raise InputError(
            f"{path} does not have the {row_count} rows of its gtm.stats.dat. Regenerate both."
        )
    weights, window = frame_selector.compute_sidecar_weights(uptake.size // row_count, str(path))
    return uptake.reshape(row_count, -1) @ weights, window


def _compute_label_means(pet: np.ndarray, labels: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Return the mean of `pet` for each positive id in `labels`, in ascending order of id."""
    from nibabel import Nifti1Image
    from nilearn.maskers import NiftiLabelsMasker
    from scipy.ndimage import find_objects

    (bounding_box,) = find_objects((labels > 0).view(np.uint8))  # most of an image is background
    masker = NiftiLabelsMasker(
        Nifti1Image(labels[bounding_box], affine),
        resampling_target=None,
        standardize=None,
        reports=False,
    )
    return np.ravel(masker.fit_transform(Nifti1Image(pet[bounding_box][..., None], affine)))


def _load_volume(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return float32 data, shape (x, y, z) or with several frames (x, y, z, t), and the affine."""
    import nibabel
    from nibabel.filebasedimages import ImageFileError
    from nibabel.spatialimages import HeaderDataError

    try:
        image: Any = nibabel.load(path)
        if len(image.shape) not in (3, 4) or np.prod(image.shape, dtype=float) > MAX_VOXELS:
            raise ValueError(f"shape {image.shape}; the limit is {MAX_VOXELS:,} voxels")
        data = image.get_fdata(dtype=np.float32)
    except (OSError, EOFError, ValueError, zlib.error, ImageFileError, HeaderDataError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"Cannot read {path} as a volume ({cause}). Regenerate it.") from None
    if data.shape[3:] == (1,):
        data = data[..., 0]
    return data, image.affine

"""The reference region, whose uptake is the denominator of SUVR."""

from functools import cache

import numpy as np

from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.data.region_names import get_regions_by_id, parse_region_header

CEREBELLUM_LABELS = {8: "Left-Cerebellum-Cortex", 47: "Right-Cerebellum-Cortex"}
NO_REFERENCE = "none"  # the value of `Settings.reference` for input that is already SUVR


@cache
def normalize_region_label(label: str) -> str:
    """Return the canonical name for a segmentation label or a FreeSurfer id."""
    key = normalize_label(label)
    digits = key.removeprefix("seg").removeprefix("label")
    if digits.isdecimal():
        label_id = int(digits)
        return CEREBELLUM_LABELS.get(label_id) or get_regions_by_id().get(label_id, str(label_id))
    if parsed := parse_region_header(label):
        return parsed.region
    return next((name for name in CEREBELLUM_LABELS.values() if normalize_label(name) == key), key)


def resolve_reference_labels(reference: tuple[str, ...]) -> list[str]:
    """Return the labels that `Settings.reference` names; by default both cerebellar cortices."""
    if list(map(normalize_label, reference)) in ([], ["cerebellum"], ["cerebellumcortex"]):
        return list(CEREBELLUM_LABELS.values())
    return list(map(normalize_region_label, reference))


def average_uptake(uptake: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    """Average over the last axis of two arrays of shape (..., n_labels).

    The mean is weighted by volume if all are known. It is NaN unless every uptake is positive.
    """
    weights = np.where((volumes > 0).all(axis=-1, keepdims=True), volumes, 1)
    return (np.where(uptake > 0, uptake, np.nan) * weights).sum(axis=-1) / weights.sum(axis=-1)

"""Describe a model's input measurements in the terms of a manuscript."""

import re
from collections.abc import Sequence

import pandas as pd

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.atlas.desikan import get_region_set
from fastebm_neuro.data.labels import TAU_TRACERS, is_amyloid, normalize_label
from fastebm_neuro.data.titles import format_feature_title, format_in_sentence
from fastebm_neuro.estimators.model import Model
from fastebm_neuro.reporting.references import References

TRACER_NAMES = {
    "FTP": "flortaucipir",
    "MK6240": "MK-6240",
    "PI2620": "PI-2620",
    "FBP": "florbetapir",
    "FBB": "florbetaben",
    "NAV": "NAV4694",
    "PIB": "PiB",
    "FMM": "flutemetamol",
}
REFERENCE_REGION_NAMES = {
    "inferiorcerebellum": "inferior cerebellar grey matter",
    "wholecerebellum": "whole cerebellum",
    "cerebellumcortex": "cerebellar cortex",
    "erodedsubcorticalwm": "eroded subcortical white matter",
    "compositeref": "composite reference region",
    "cerebellumpons": "cerebellum and pons",
    "cerebellumpons2": "eroded cerebellum and pons",
    "pons2": "eroded pons",
}
STUDY_NAMES = {
    "A4": "the Anti-Amyloid Treatment in Asymptomatic Alzheimer's Disease (A4) study",
    "ADNI": "the Alzheimer's Disease Neuroimaging Initiative (ADNI)",
    "ADSP-PHC": "the ADSP Phenotype Harmonization Consortium (ADSP-PHC)",
    "NACC": "the National Alzheimer's Coordinating Center (NACC)",
}
MRI_MEASURE_NAMES = {"thickness": "cortical thickness", "volume": "volume"}
PVC_METHOD_PHRASES = {"gtm": " by the geometric transfer matrix", "yes": ""}
# Tokens of a column header that are no part of a region's name
HEADER_AFFIX = re.compile(r"(?i)(?<![a-z])(label|mean|pvc|tau|ctx|suvr)(?![a-z])")
HEMISPHERE_TOKEN = re.compile(r"\b(left|right|lh|rh)\b")
MAX_LISTED_MARKERS = 30


def join_with_and(items: Sequence[str]) -> str:
    """Join one or more items as in "a, b and c"."""
    if len(items) == 1:
        return items[0]
    return f"{', '.join(items[:-1])} and {items[-1]}"


def format_source_title(source_name: str) -> str:
    """Spell out the tracer in the name of a pooled source."""
    return " ".join(TRACER_NAMES.get(token, token) for token in source_name.split())


def get_feature_noun(atlas: Atlas, names: pd.Index) -> str:
    """Return the plural for `names`: regions or vertices, unless there are markers."""
    return atlas.parcel_type if names.isin(atlas.parcels.index).all() else "features"


def describe_measure(model: Model) -> str:
    """Return a phrase such as "tau-PET SUVR (flortaucipir)". Only a tau tracer gives "tau"."""
    measure = model.data.get("measure")
    if measure != "suvr":
        return MRI_MEASURE_NAMES.get(str(measure), "markers")
    if not model.tracers:
        return "PET SUVR"
    if all(normalize_label(tracer) in TAU_TRACERS for tracer in model.tracers):
        modality = "tau-PET"
    elif all(map(is_amyloid, model.tracers)):
        modality = "amyloid-PET"
    else:
        modality = "PET"
    tracers = join_with_and([TRACER_NAMES.get(tracer, tracer) for tracer in model.tracers])
    return f"{modality} SUVR ({tracers})"


def describe_measurements(model: Model, references: References) -> str:
    """Return the sentences on the features and their processing, and cite the atlas."""
    metadata = model.data
    features = []
    if "measure" in metadata:
        features.append(f"{describe_measure(model)} in {_describe_regions(model, references)}")
    if markers := metadata.get("markers"):
        features.append(_describe_markers(model.atlas, markers))
    sentences = [f"We analysed {join_with_and(features)}."]
    if study := metadata.get("study"):
        sentences.append(f"The data were in the format of {STUDY_NAMES.get(study, study)}.")
    if "has_volumes" in metadata and metadata.get("measure") != "volume":
        source = "each scan" if metadata["has_volumes"] else "a template brain"
        sentences.append(
            f"The regions of each composite were weighted by their volumes in {source}."
        )
    if metadata.get("bilateral"):
        sentences.append("The hemispheres were averaged.")
    if set(model.atlas.expand_to_cortex(model.events["rank"]).index) == set(get_region_set("dk64")):
        sentences.append("The frontal and temporal poles were not included.")
    if frames := metadata.get("frames"):
        sentences.append(f"Frames were averaged over {frames}.")
    if reference := metadata.get("reference"):
        sentences.append(f"The reference region was the {describe_reference_region(reference)}.")
    pvc = metadata.get("pvc")
    if pvc == "none":
        sentences.append("Values were not corrected for partial-volume effects.")
    elif pvc is not None:
        method = PVC_METHOD_PHRASES.get(pvc, f" ({pvc.upper()})")
        sentences.append(f"Values were corrected for partial-volume effects{method}.")
    return " ".join(sentences)


def describe_reference_region(headers: str) -> str:
    """Name the region from its space-separated column headers or segmentation labels.

    A structure that is listed for both hemispheres is named once.
    """
    stripped = HEADER_AFFIX.sub("", headers)
    if known_name := REFERENCE_REGION_NAMES.get(normalize_label(stripped)):
        return known_name
    labels = [re.sub(r"[\W_]+", " ", header).strip().lower() for header in stripped.split()]
    structures = [HEMISPHERE_TOKEN.sub("", label).strip() for label in labels]
    names = []
    for label, structure in zip(labels, structures, strict=True):
        name = structure if structures.count(structure) > 1 else label
        if name:
            names.append(REFERENCE_REGION_NAMES.get(normalize_label(name), name))
    return join_with_and(list(dict.fromkeys(names)) or [headers])


def _describe_markers(atlas: Atlas, markers: Sequence[str]) -> str:
    names = [
        format_in_sentence(format_feature_title(atlas, name))
        for name in markers[:MAX_LISTED_MARKERS]
    ]
    if len(markers) > MAX_LISTED_MARKERS:
        names.append(f"{len(markers) - MAX_LISTED_MARKERS:,} others")
    noun = "markers" if len(markers) > 1 else "marker"
    return f"{len(markers):,} {noun} ({join_with_and(names)})"


def _describe_regions(model: Model, references: References) -> str:
    atlas = model.atlas
    names = model.events.index.difference(model.data.get("markers", []), sort=False)
    atlas_phrase = f"the {atlas.name} atlas"
    if atlas.is_builtin:
        atlas_phrase += f" {references.cite('desikan2006')}"
    if atlas.parent:
        return f"{len(names):,} fsaverage5 vertices, labelled by {atlas_phrase}"
    if "has_volumes" in model.data:  # recorded only for lobes and Braak regions
        titles = join_with_and([atlas.get_title(name) for name in names])
        return f"{len(names)} composites of the regions of {atlas_phrase} ({titles})"
    is_cortical = atlas.get_attribute(names, "is_cortical").eq(True).to_numpy()
    structures = sorted(set(atlas.get_attribute(names[~is_cortical], "label").dropna()))
    phrases = []
    if is_cortical.any():
        phrases.append(f"{is_cortical.sum():,} cortical regions")
    if structures:
        count = (~is_cortical).sum()
        phrases.append(f"{count} subcortical structures ({join_with_and(structures)})")
    if atlas.is_builtin or len(phrases) < 2:
        return f"{join_with_and(phrases)} of {atlas_phrase}"
    return f"{phrases[0]} of {atlas_phrase} and {phrases[1]}"  # a user's atlas has only cortex

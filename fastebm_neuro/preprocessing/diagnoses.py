"""Classify diagnoses as those of controls or of patients."""

import re

import pandas as pd

from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.labels import (
    CONTROL_DIAGNOSIS,
    DIAGNOSES,
    OTHER_DIAGNOSES,
    normalize_label,
)
from fastebm_neuro.exceptions import InputError, format_option, format_truncated_list


def classify_diagnoses(
    info: pd.DataFrame, is_included: pd.Series, settings: Settings
) -> tuple[pd.Series, pd.Series, pd.Series]:
    """Return, by scan, the diagnosis in one spelling, the control mask and the patient mask."""
    keys = info["diagnosis"].map(_normalize_diagnosis, na_action="ignore")
    spellings = info["diagnosis"].astype(object).groupby(keys).min().to_dict()
    standard_names = {key: DIAGNOSES.get(key) for key in spellings}

    control_keys = _match_labels("control_label", settings.control_label, spellings)
    patient_keys = _match_labels("patient_label", settings.patient_label, spellings)
    if not control_keys:
        control_keys = {key for key, name in standard_names.items() if name == CONTROL_DIAGNOSIS}
        if settings.amyloid in (None, "controls"):  # otherwise amyloid status divides them
            control_keys -= patient_keys
    if not patient_keys:
        other_keys = set(map(_normalize_diagnosis, OTHER_DIAGNOSES))
        patient_keys = set(keys[is_included]) - control_keys - other_keys
        unknown = {key for key in patient_keys if standard_names[key] in (None, CONTROL_DIAGNOSIS)}
        # With the controls named and one label left, that label can only be the patients'.
        if unknown and not (settings.control_label and len(patient_keys) == 1):
            scan = info[is_included & keys.isin(unknown)].iloc[0]
            raise InputError(
                f"{scan['diagnosis_location']}: cannot tell whether diagnosis "
                f"{scan['diagnosis']!r} is a control or a patient. {_format_diagnoses(spellings)} "
                f"Name the groups with {format_option('control_label')} and "
                f"{format_option('patient_label')}; any other diagnosis is then excluded."
            )

    # A label that the user named, such as EMCI, is not merged into its standard name.
    named_keys = set(map(_normalize_diagnosis, settings.control_label + settings.patient_label))
    display_names = dict(spellings)
    for key, name in standard_names.items():
        if name and (key not in named_keys or key == normalize_label(name)):
            display_names[key] = name
    return keys.map(display_names).astype(object), keys.isin(control_keys), keys.isin(patient_keys)


def _match_labels(option: str, labels: tuple[str, ...], spellings: dict[str, str]) -> set[str]:
    """Return the keys in `spellings` that `labels` match: exactly, or else as synonyms."""
    matches: set[str] = set()
    for label in labels:
        key = _normalize_diagnosis(label)
        if key in spellings:
            matches.add(key)
            continue
        name = DIAGNOSES.get(key)
        synonyms = {other for other in spellings if name and DIAGNOSES.get(other) == name}
        if spellings and not synonyms:
            raise InputError(
                f"{format_option(option, label)}: no scan has it. {_format_diagnoses(spellings)}"
            )
        matches |= synonyms
    return matches


def _format_diagnoses(spellings: dict[str, str]) -> str:
    return f"The diagnoses are {format_truncated_list(sorted(spellings.values()), 10)}."


def _normalize_diagnosis(label: str) -> str:
    """Normalize a label but keep signs and decimal points: CN+ is not CN-, and 0.5 is not 5."""
    return re.sub(r"(?<=[a-z])(\.|-(?=[a-z]))|[\s_'\u2019]", "", label.casefold())

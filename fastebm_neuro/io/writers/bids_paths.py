"""BIDS labels, and the paths of the participant level's files."""

import hashlib
import re

import pandas as pd

from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.exceptions import InputError

PARTICIPANT_TABLES_PATH = "tables/participants"
PARTICIPANT_LOGS_PATH = "logs/participants"
MAX_LABEL_LENGTH = 64


def is_participant_file(path: str) -> bool:
    """Whether the participant level owns this path within the output directory."""
    return path.startswith(("sub-", PARTICIPANT_TABLES_PATH, PARTICIPANT_LOGS_PATH))


def compute_short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:6]


def format_entity(key: str, text: str) -> str:
    """Return the BIDS entity `key-label`, whose label is alphanumeric.

    A label that had to be altered gains a hash, so that 1-11 and 11-1 stay distinct.
    """
    raw_label = re.sub(f"^{key}-", "", text, flags=re.IGNORECASE)
    label = re.sub("[^A-Za-z0-9]", "", raw_label)[:MAX_LABEL_LENGTH]
    if label != raw_label or not label:
        label += "x" + compute_short_hash(raw_label)
    return f"{key}-{label}"


def build_scan_stems(cohort: Cohort, scans: pd.DataFrame) -> list[str]:
    """Return the relative path, without an extension, for each of these rows of `cohort.table`."""
    suffix = f"seg-{cohort.scans.atlas.label}_desc-{cohort.scans.metadata['measure']}_dseg"
    stems = []
    sessions = build_session_ids(scans)
    for participant_id, session in zip(scans["participant_id"], sessions, strict=True):
        subject = format_entity("sub", participant_id)
        stems.append(f"{subject}/{session}/anat/{subject}_{session}_{suffix}")
    # Some file systems ignore case.
    is_duplicate = pd.Series(stems, scans.index).str.casefold().duplicated(keep=False)
    if is_duplicate.any():
        locations = " and ".join(scans["location"][is_duplicate][:2])
        raise InputError(f"{locations} would get one file name. Give them different sessions.")
    return stems


def build_session_ids(scans: pd.DataFrame) -> pd.Series:
    """Return each scan's ses-LABEL: its session in the input, else its date, else its number.

    A scheme applies to a participant only if it gives each of their scans a distinct name.
    """
    participant_ids = scans["participant_id"]
    names = (scans.groupby(participant_ids).cumcount() + 1).astype(str)
    for candidates in [scans["date"].dt.strftime("%Y%m%d"), scans["session"]]:
        is_repeated = pd.concat([participant_ids, candidates], axis=1).duplicated()
        is_ambiguous = (candidates.isna() | is_repeated).groupby(participant_ids).transform("any")
        names = names.where(is_ambiguous, candidates)
    return names.map({name: format_entity("ses", name) for name in names.unique()})

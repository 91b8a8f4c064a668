"""Normalize participant ids, and match them between tables."""

import re
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pandas as pd

from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.io.studies import adni

RID_PREFIX = "rid "  # marks the key of a participant who is known only by an ADNI RID
BIDS_SCAN_ID = re.compile(
    r"(?:.*/)?(?P<participant>sub-[A-Za-z0-9]+)[_/](?P<session>ses-[A-Za-z0-9]+)"
)
# OAS2_0001_MR2, and OAS30001_AV1451_d0130
OASIS_SCAN_ID = re.compile(r"(?P<participant>OAS\d(?:_?\d+))_(?:\w+_)?(?P<session>MR\d+|d\d+)")
VISIT_SUFFIX = re.compile(
    r"^(?P<stem>.+?)[_.-](?P<suffix>bl|baseline|fu|followup|"
    r"(?:v|visit|t|tp|m|y|d|w|wave|fu|ses|session|scan|mr|mri|pet)[_-]?\d+)$",
    re.IGNORECASE,
)


@lru_cache(1 << 16)
def normalize_id(participant_id: str) -> str:
    """Return a key that is equal for all spellings of an id. "007" and "7" stay distinct."""
    return adni.format_bids_id(participant_id).casefold().removeprefix("sub-")


def create_rid_key(rid: str) -> str:
    return RID_PREFIX + rid.lstrip("0")


def match_people(keys: pd.Series, target_keys: pd.Series, *, allow_fuzzy: bool = True) -> pd.Series:
    """Map each participant key to its counterpart in `target_keys`; NaN if there is none.

    A key without an exact match may match by ADNI's RID, and then, with `allow_fuzzy`, without
    leading zeros and punctuation, which spreadsheets and BIDS drop. Such a match must be unique.
    """
    sources = set(keys.dropna())
    targets = set(target_keys.dropna())
    matches = {key: key for key in sources & targets}
    for simplify in [_extract_rid, _simplify_key] if allow_fuzzy else [_extract_rid]:
        unmatched_targets = _index_unique_keys(simplify, targets - sources)
        for simplified, key in _index_unique_keys(simplify, sources - matches.keys()).items():
            target = unmatched_targets.get(simplified)
            # Two different PTIDs are two participants, even if their last digits are equal.
            if target and (simplify is _simplify_key or RID_PREFIX in key + target):
                matches[key] = target
    return keys.map(matches).astype(object)


def _extract_rid(key: str) -> str | None:
    return key.removeprefix(RID_PREFIX) if key.startswith(RID_PREFIX) else adni.extract_rid(key)


def _simplify_key(key: str) -> str:
    return normalize_label(key.removeprefix(RID_PREFIX)).lstrip("0")


def _index_unique_keys(simplify: Callable[[str], str | None], keys: set[str]) -> dict[str, str]:
    """Index `keys` by their simplified form, omitting the forms that several keys share."""
    groups: dict[str, list[str]] = {}
    for key in keys:
        simplified = simplify(key)
        if simplified is not None:
            groups.setdefault(simplified, []).append(key)
    return {simplified: group[0] for simplified, group in groups.items() if len(group) == 1}


def split_scan_ids(ids: pd.Series) -> pd.DataFrame:
    """Split ids that name a scan into `participant_id`, `session` and FreeSurfer's `timepoint`."""
    codes, distinct_ids = pd.factorize(ids)
    components = [*map(_split_scan_id, distinct_ids), (np.nan, np.nan, np.nan)]
    columns = ["participant_id", "session", "timepoint"]
    return pd.DataFrame(np.array(components, object)[codes], ids.index, columns, object)


def _split_scan_id(scan_id: str) -> tuple[str, str | float, str | float]:
    directory_name = scan_id.rstrip("/").rpartition("/")[2]
    timepoint, separator, base = directory_name.partition(".long.")
    if match := BIDS_SCAN_ID.match(scan_id) or OASIS_SCAN_ID.fullmatch(scan_id):
        return match["participant"], match["session"], timepoint if separator else np.nan
    if not separator:
        return scan_id, np.nan, np.nan
    return base, re.sub(rf"^{re.escape(base)}[_.-](?=.)", "", timepoint), timepoint


def has_visit_suffixes(ids: pd.Series) -> bool:
    """Whether ids such as P1_v1 and P1_v2 appear to be visits of the same participants."""
    matches = pd.Series(ids.dropna().unique(), dtype=object).str.extract(VISIT_SUFFIX).dropna()
    repeated_count = matches["stem"][matches["stem"].duplicated()].nunique()
    return repeated_count > max(matches["suffix"].nunique(), 2)

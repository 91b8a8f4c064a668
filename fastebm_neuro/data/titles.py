"""Display names of features, variables and groups, for figures and for a manuscript's text."""

import re
from collections.abc import Iterable
from typing import Any

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.data.region_names import parse_region_header
from fastebm_neuro.exceptions import format_truncated_list

# By the header in a study's tables
VARIABLE_TITLES = {
    "MMSCORE": "MMSE",
    "NACCMMSE": "MMSE",
    "CDRSB": "CDR-SB",
    "CDRSUM": "CDR-SB",
    "CDGLOBAL": "CDR global",
    "CDRGLOB": "CDR global",
    "ADAS11": "ADAS-Cog 11",
    "ADAS13": "ADAS-Cog 13",
    "TOTAL13": "ADAS-Cog 13",
    "CENTILOIDS": "Centiloids",
    "PTEDUCAT": "education",
}
VARIABLE_HEADER = re.compile(rf"\b({'|'.join(VARIABLE_TITLES)})\b")
MRI_MEASURES = ("thickness", "volume")
# By a group's label in lower case
BINARY_STATUSES = {
    **dict.fromkeys(["true", "yes", "positive"], "positive"),
    **dict.fromkeys(["false", "no", "negative"], "negative"),
}
SEX_TITLES = {"F": "female", "M": "male"}


def replace_variable_headers(text: str) -> str:
    """Replace each known header in `text`, such as MMSCORE, by its variable's usual name."""
    return VARIABLE_HEADER.sub(lambda match: VARIABLE_TITLES[match[0]], text)


def format_feature_title(atlas: Atlas, name: Any) -> str:
    """Return a title such as "Left entorhinal", or "Left entorhinal thickness" for a marker."""
    title = atlas.get_title(name)
    if title != name:
        return title
    header = parse_region_header(title, atlas.regions)
    if header and header.measure in MRI_MEASURES:
        return f"{atlas.get_title(header.region)} {header.measure}"
    return replace_variable_headers(title)


def format_in_sentence(title: str) -> str:
    """Convert the hemisphere that starts a region's `title` to lower case."""
    return re.sub(r"^(Left|Right|Bilateral)(?= )", lambda match: match[0].lower(), title)


def format_feature_list(atlas: Atlas, names: Iterable[Any]) -> str:
    """List the first few of `names` by their titles, for use inside a sentence."""
    titles = [format_in_sentence(format_feature_title(atlas, name)) for name in names]
    return format_truncated_list(titles)


def format_group_label(grouping: str, label: str) -> str:
    """Return a short label, such as "female" for F or "positive" for True."""
    if grouping.lower() == "sex":
        return SEX_TITLES.get(label, label)
    return BINARY_STATUSES.get(label.lower(), label)


def format_group_title(grouping: str, label: str) -> str:
    """Return a noun phrase for the group with this `label` of the variable `grouping`."""
    label = format_group_label(grouping, label)
    grouping = replace_variable_headers(grouping)
    if label in BINARY_STATUSES:
        return f"the {grouping}-{label} group"
    if len(label) == 1 or not any(map(str.isalpha, label)):
        return f"{grouping} group {label}"
    return f"the {label} group"

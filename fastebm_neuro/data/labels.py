"""Normalize the common spellings of diagnoses, sexes, QC results and tracers."""

import math
import re
from functools import cache, lru_cache

CONTROL_DIAGNOSIS = "CN"
ALL_TRACERS = "ALL"  # the result of normalize_tracer("all"), which requests every tau tracer
# Diagnoses that a study's codes give, and that are neither controls nor patients unless named
IMPAIRED = "Impaired not MCI"
OTHER_DEMENTIA = "Other dementia"
OTHER_DIAGNOSIS = "Other diagnosis"
OTHER_DIAGNOSES = (IMPAIRED, OTHER_DEMENTIA, OTHER_DIAGNOSIS)
MIN_QC_FLAGS = {"pass": 2, "partial": 1, "any": -math.inf}
# Names of columns whose numbers are unordered codes, such as scanner_id, SITEID or race
CATEGORY_NAME = re.compile(
    r"(pet|mri?|pt|nacc|scan|study|imaging)?"
    r"(site|scanner|center|centre|study|batch|adc|cohort|hospital|clinic|machine|camera|"
    r"manufacturer|vendor|model|protocol|race|raccat|ethnicity|ethcat)"
    r"(id|code|no|nr|num|number|index|type|model|name)?"
)


@lru_cache(1 << 16, typed=True)
def normalize_label(text: object) -> str:
    """Return a header or label in lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(text).casefold())


def is_category_name(name: object) -> bool:
    """Whether a column of this name holds unordered codes, even if they are numbers."""
    has_code_suffix = re.search(r"[\W_](id|code)$", str(name), re.IGNORECASE)
    return bool(CATEGORY_NAME.fullmatch(normalize_label(name)) or has_code_suffix)


def _index_spellings(spellings: dict[str, str]) -> dict[str, str]:
    """Map each normalized spelling to its standard name. `spellings` are space-separated."""
    return {
        normalize_label(word): name
        for name, words in spellings.items()
        for word in [name, *words.split()]
    }


DIAGNOSES = _index_spellings(
    {
        CONTROL_DIAGNOSIS: "NL NC CU HC CTL control controls healthy healthycontrol normal "
        "normalcontrol normalcognition cognitivelynormal cognitivelyunimpaired MCItoNL",
        "MCI": "EMCI LMCI aMCI mildcognitiveimpairment NLtoMCI DementiatoMCI",
        "Dementia": "AD DEM ADdementia Alzheimers Alzheimersdisease NLtoDementia MCItoDementia",
    }
)
SEXES = _index_spellings({"F": "female woman", "M": "male man", "O": "other"})
AMYLOID_STATUS = dict.fromkeys(["1", "+", "a+", "pos", "positive", "true", "yes"], 1.0)
AMYLOID_STATUS |= dict.fromkeys(["0", "a-", "neg", "negative", "false", "no"], 0.0)
# The codes are those of ADNI's column qc_flag.
QC_FLAGS = {
    normalize_label(word): flag
    for flag, words in [
        (2, "pass passed ok good accept accepted usable"),
        (1, "partial partialpass"),
        (0, "fail failed bad reject rejected unusable exclude excluded"),
        (-1, "pending notassessed"),
    ]
    for word in words.split()
}
TAU_TRACERS = _index_spellings(
    {
        "FTP": "flortaucipir AV1451 T807 tauvid",
        "MK6240": "florquinitau",
        "PI2620": "izaflortaucipir",
        "GTP1": "",
        "RO948": "RO6958948",
        "PMPBB3": "florzolotau APN1607",
        "PBB3": "",
        "THK5317": "",
        "THK5351": "",
        "JNJ067": "JNJ64326067",
    }
)
AMYLOID_TRACERS = _index_spellings(
    {
        "FBP": "florbetapir AV45 amyvid",
        "FBB": "florbetaben neuraceq",
        "NAV": "NAV4694 AZD4694",
        "PIB": "PittsburghcompoundB",
        "FMM": "flutemetamol vizamyl",
    }
)


OTHER_TRACERS = (
    *("fdg", "fluorodeoxyglucose", "fdopa", "dtbz", "raclopride", "ucbj", "synvest1", "smbt1"),
    *("pk11195", "rpk11195", "pbr28", "dpa713", "dpa714", "er176", "ge180", "feppa"),
)


@cache
def normalize_tracer(text: str) -> str:
    """Return a tracer's standard abbreviation; for an unknown one, `text` in upper case."""
    key = re.sub(r"^(18f|f18|11c|c11)|(18f|f18)$", "", normalize_label(text))
    tracers = TAU_TRACERS | AMYLOID_TRACERS
    # Such as "flortaucipir (AV-1451)". Abbreviations are too short to look for within a name.
    substrings = sorted((word for word in tracers if len(word) > 4 and word in key), key=len)
    return tracers.get(key) or (tracers[substrings[-1]] if substrings else key.upper())


def is_known_tracer(tracer: str) -> bool:
    return normalize_label(tracer) in TAU_TRACERS or not may_be_tau(tracer)


def is_amyloid(tracer: str) -> bool:
    return normalize_label(tracer) in [*AMYLOID_TRACERS, "amyloid"]


def may_be_tau(tracer: str) -> bool:
    return not is_amyloid(tracer) and normalize_label(tracer) not in OTHER_TRACERS

"""Parse the region and the measure from a column header or a label."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache

from fastebm_neuro.atlas import desikan
from fastebm_neuro.atlas.atlas import HEMISPHERES, Atlas
from fastebm_neuro.data.labels import normalize_label

MEASURES = ("suvr", "thickness", "volume")
_MEASURE_BY_WORD = {
    "suvr": "suvr",
    "thickness": "thickness",
    "thickavg": "thickness",
    "volume": "volume",
    "volumemm3": "volume",
    "grayvol": "volume",
    "vol": "volume",
    "size": "volume",
}
_AFFIX = "(?:mean|pvc|tau|{})*".format("|".join(_MEASURE_BY_WORD))
_AFFIXED_NAME = re.compile(f"(?P<prefix>{_AFFIX})(?P<name>.*?)(?P<suffix>{_AFFIX})")
_TRUNCATED_LENGTH = 32  # Stata and SAS truncate longer names


@dataclass(frozen=True)
class RegionHeader:
    region: str
    measure: str | None  # None if the header states no measure
    has_pvc: bool


def parse_region_header(header: str, atlas: Atlas | None = None) -> RegionHeader | None:
    """Return the region of `atlas` (default: Desikan-Killiany) that `header` names, or None."""
    parsed = _parse_desikan_header(header)
    if not atlas or atlas.is_builtin or (parsed and parsed.region in atlas.base_parcels.index):
        return parsed
    regions_by_key = _index_parcel_spellings(atlas)
    key = normalize_label(header)
    if key in regions_by_key:
        return RegionHeader(regions_by_key[key], None, False)
    match = _AFFIXED_NAME.fullmatch(key)
    if not match or match["name"] not in regions_by_key:
        return None
    affixes = match["prefix"] + match["suffix"]
    return RegionHeader(regions_by_key[match["name"]], _find_measure(affixes), "pvc" in affixes)


@cache
def get_regions_by_id() -> dict[int, str]:
    """Return the region name by FreeSurfer label id."""
    return dict(zip(desikan.load_regions()["id"], desikan.load_regions().index, strict=True))


def _find_measure(text: str) -> str | None:
    return next((measure for word, measure in _MEASURE_BY_WORD.items() if word in text), None)


@lru_cache(4)
def _index_parcel_spellings(atlas: Atlas) -> dict[str, str]:
    """Return the parcel of a user's atlas by normalized spelling."""
    regions_by_key: dict[str, str] = {}
    for region, hemisphere, label in atlas.cortex[["hemisphere", "label"]].itertuples():
        side = HEMISPHERES[hemisphere]
        # FreeSurfer 6 replaced the "_and_" in Destrieux's labels with "&".
        for key in map(normalize_label, [label.replace("_and_", ""), label.replace("&", "and")]):
            for affix in (side, side[0], f"{side[0]}h"):
                spellings = [affix + key, f"ctx{affix}{key}", key + affix]
                regions_by_key |= dict.fromkeys(spellings, region)
    return regions_by_key | {normalize_label(region): region for region in atlas.cortex.index}


@cache
def _index_desikan_spellings() -> dict[tuple[str, str], str]:
    """Return the region by hemisphere ("l" or "r") and spelling of the structure."""
    return {
        (region.hemisphere.lower(), spelling): region.Index
        for region in desikan.load_regions().fillna("").itertuples()
        for spelling in filter(None, [region.structure, *region.aliases.split(",")])
    }


@cache
def _compile_desikan_pattern() -> re.Pattern[str]:
    spellings = {spelling for _, spelling in _index_desikan_spellings()}
    structure = "|".join(sorted(spellings, key=len, reverse=True))
    side = "left|right|lh|rh|l|r"
    # Only whole names match, since "rh" is a substring of "entorhinal".
    return re.compile(
        rf"(?P<prefix>{_AFFIX})(?:ctx)?(?P<before>{side})?"
        rf"(?P<structure>{structure})(?(before)|(?P<after>{side}))(?P<suffix>[a-z0-9]*)"
    )


@cache
def _parse_desikan_header(header: str) -> RegionHeader | None:
    key = normalize_label(header)
    if id_match := re.fullmatch(r"(?:x|seg0*)?([12]0\d\d)|seg0*(\d\d)", key):
        region = get_regions_by_id().get(int(id_match[1] or id_match[2]))
        return RegionHeader(region, None, False) if region else None
    match = _compile_desikan_pattern().fullmatch(key)
    if not match:
        return None
    has_pvc = "pvc" in match["prefix"] or "pvc" in match["suffix"]
    suffix = match["suffix"].replace("pvc", "").removeprefix("mean").removeprefix("tau")
    if suffix and len(header) == _TRUNCATED_LENGTH:
        suffix = next((word for word in _MEASURE_BY_WORD if word.startswith(suffix)), suffix)
    if suffix and suffix not in _MEASURE_BY_WORD:
        return None
    measure = _MEASURE_BY_WORD[suffix] if suffix else _find_measure(match["prefix"])
    hemisphere = (match["before"] or match["after"])[0]
    region = _index_desikan_spellings()[hemisphere, match["structure"]]
    return RegionHeader(region, measure, has_pvc)

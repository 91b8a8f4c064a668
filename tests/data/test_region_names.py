import pytest

from fastebm_neuro.atlas import desikan
from fastebm_neuro.data.region_names import parse_region_header

SPELLINGS = [
    ("ctx-{h}h-{name}", None),
    ("CTX_{H}H_{NAME}_SUVR", "suvr"),
    ("{h}h_{name}_thickness", "thickness"),
    ("{h}h {name} volume", "volume"),
    ("{H}_{name}_thickavg", "thickness"),
    ("{name}_{h}h", None),
    ("Mean.ctx.{h}h.{name}", None),
    ("PVC_ctx.{h}h.{name}", None),
    ("{id}", None),
]


@pytest.mark.parametrize(("spelling", "measure"), SPELLINGS)
def test_every_region_is_parsed_in_every_spelling(spelling, measure):
    for region in desikan.load_cortex().itertuples():
        fields = {"H": region.hemisphere, "h": region.hemisphere.lower(), "id": region.id}
        header = spelling.format(name=region.structure, NAME=region.structure.upper(), **fields)
        actual = parse_region_header(header[:32] if "thickavg" in header else header)
        assert (actual.region, actual.measure) == (region.Index, measure)


def test_aliases_are_parsed_and_other_headers_are_not():
    assert parse_region_header("R_entorhil_thickavg").region == "ctx-rh-entorhinal"
    assert parse_region_header("L_supramargil_thickavg").region == "ctx-lh-supramarginal"
    other_headers = ["CTX_ENTORHINAL_SUVR", "wm-lh-insula", "lh_insula_area", "1004", "lingual"]
    assert not any(
        map(parse_region_header, [*other_headers, "lh_insula_thicknessstd", "CTX_LH_UNKNOWN"])
    )

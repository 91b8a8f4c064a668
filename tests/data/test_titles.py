import pytest

from fastebm_neuro.atlas import desikan
from fastebm_neuro.data.titles import format_feature_title, format_group_title


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ctx-lh-entorhinal", "Left entorhinal"),
        ("rh_inferiortemporal_thickness", "Right inferior temporal thickness"),
        ("MMSCORE", "MMSE"),
        ("pTau_217", "pTau_217"),
        (3, "3"),
    ],
)
def test_format_feature_title(name, expected):
    assert format_feature_title(desikan.load_region_atlas(), name) == expected


@pytest.mark.parametrize(
    ("grouping", "label", "expected"),
    [
        ("amyloid", "True", "the amyloid-positive group"),
        ("sex", "F", "the female group"),
        ("arm", "2", "arm group 2"),
        ("arm", "placebo", "the placebo group"),
    ],
)
def test_format_group_title(grouping, label, expected):
    assert format_group_title(grouping, label) == expected

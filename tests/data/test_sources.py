"""Selection of the link for a scan's tracer and cohort."""

import pytest

from fastebm_neuro.data.sources import FITTED_COHORT, Harmonization, SourceCalibration

POOLED = [("FTP", "main"), ("FTP", "lab"), ("MK6240", "lab")]
CALIBRATED = [("FTP", FITTED_COHORT), ("FTP", "lab")]


@pytest.mark.parametrize(
    ("linked", "left_out", "source", "expected_index"),
    [
        (POOLED, [], ("FTP", "lab"), 1),
        (POOLED, [], ("FTP", "LAB"), 1),
        (POOLED, [], ("FTP", ""), -1),
        (POOLED, [], ("FTP", "ADNI"), -1),
        (POOLED, [], ("FTP", "other"), -1),
        (POOLED, [], ("MK6240", ""), 2),
        (POOLED, [], ("MK6240", "main"), -1),
        (POOLED, [], ("", "lab"), -1),
        (POOLED[:1], [("FTP", "clinic")], ("FTP", "Clinic"), -1),
        (POOLED[:1], [("FTP", "clinic")], ("", ""), -1),
        (POOLED[:1], [("FTP", "clinic")], ("", "main"), 0),
        ([("FTP", "Lab"), ("FTP", "lab")], [], ("FTP", "lab"), 1),
        ([("FTP", "ADNI"), ("MK6240", "ADNI")], [], ("MK6240", "other"), 1),
        (CALIBRATED, [], ("FTP", ""), 0),
        (CALIBRATED, [], ("FTP", "ADNI"), 0),
        (CALIBRATED, [], ("FTP", "lba"), -1),
        ([("FTP", FITTED_COHORT), ("FTP", "")], [], ("FTP", "other"), 1),
    ],
)
def test_link_is_selected_only_if_unambiguous(linked, left_out, source, expected_index):
    harmonization = Harmonization(
        (),
        tuple(SourceCalibration(linked_source, None, {}, 0, 0) for linked_source in linked),
        dict.fromkeys(left_out, "too few controls"),
    )
    assert harmonization.find_index(source) == expected_index

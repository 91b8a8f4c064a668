import numpy as np
import pytest

import fastebm_neuro as fe
from tests.support.reading import FIRST_TEN, ROW


@pytest.mark.parametrize(
    ("header", "cells", "role"),
    [
        ("radiotracer", ["MK6240", "FTP"], "tracer"),
        ("Compound", ["18F-PI-2620", "flortaucipir (AV-1451)"], "tracer"),
        ("visualQC", ["Fail", "Pass"], "qc"),
        ("review", ["failed", "passed"], "qc"),
    ],
)
def test_unmapped_tracer_or_qc_column_raises_input_error(
    wide_table, get_fitted_mask, header, cells, role
):
    table = wide_table.assign(**{header: np.where(FIRST_TEN, *cells)})
    with pytest.raises(fe.InputError, match=f"'{role}': '{header}'.*ignore_columns='{header}'"):
        get_fitted_mask(table)
    assert get_fitted_mask(table, columns={role: header}) == list(~FIRST_TEN)
    assert all(get_fitted_mask(table, ignore_columns=header))


@pytest.mark.parametrize("header", ["ClinicDate", "seen"])
def test_unmapped_date_column_raises_input_error(wide_table, get_fitted_mask, header):
    dates = np.select([ROW < 5, FIRST_TEN], ["2012-01-15", ""], "2020-02-15")
    table = wide_table.assign(PET_date="2020-01-15", **{header: dates})
    with pytest.raises(fe.InputError, match=f"'diagnosis_date': '{header}'"):
        get_fitted_mask(table)
    assert get_fitted_mask(table, columns={"diagnosis_date": header}) == list(~FIRST_TEN)


def test_unmapped_columns_in_demographics_raise_input_error(
    wide_table, get_fitted_mask, save_table
):
    scans = wide_table.drop(columns="diagnosis").assign(date="2020-01-15")
    people = wide_table[["participant_id", "diagnosis"]].assign(
        seen=np.where(ROW < 5, "2012-01-15", "2020-02-15")
    )
    people["scan_quality"] = np.where(ROW // 5 == 1, "fail", "pass")
    options = {"demographics": str(save_table(people, "people.csv")), "columns": {}}
    for role, header in [("date", "seen"), ("qc", "scan_quality")]:
        with pytest.raises(fe.InputError, match=f"people.csv: column {header}"):
            get_fitted_mask(scans, **options)
        options["columns"][role] = header
    assert get_fitted_mask(scans, **options) == list(~FIRST_TEN)


def test_unrelated_columns_are_accepted(wide_table, get_fitted_mask):
    extra = {
        "ICV": 41_000 + ROW,
        "education_years": 12,
        "notes": "ok",
        "PET_date": "",
        "QC_notes": "",
    }
    extra |= {"Quality of life": 3, "candidate": "x", "update_count": 2, "software": "7.4.1"}
    assert all(get_fitted_mask(wide_table.assign(**extra, amyloid_status=ROW % 2)))

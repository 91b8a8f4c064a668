"""An invented cohort in NACC's SCAN and UDS layouts."""

import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe
from fastebm_neuro.io.tables import table as table_module
from tests.support.reading import ROW, assert_fitted


@pytest.fixture
def nacc_tables(rounded_people, berkeley_values):
    ids = [f"NACC9{row:05d}" for row in ROW]
    scans = berkeley_values.assign(NACCID=ids, NACCADC=7, LONIUID=ROW + 500, SCANDATE="2023-03-20")
    scans["TRACER"] = np.select([ROW == 0, ROW == 1, ROW == 2], [1, 2, 99], 6)
    visit = {"NACCID": ids, "VISITYR": np.where(ROW == 3, 2015, 2023), "VISITMO": 3, "VISITDAY": 14}
    visit |= {
        "BIRTHYR": 2023 - rounded_people["age"].astype(int),
        "BIRTHMO": 3,
        "SEX": 1 + (rounded_people["sex"] == "F"),
    }
    visit["NACCUDSD"] = (
        rounded_people["diagnosis"].map({"CN": 1, "MCI": 3, "Dementia": 4}).mask(ROW == 4, 2)
    )
    visit["NACCMMSE"] = np.select([ROW == 20, ROW == 21], [88, 96], 20 + ROW % 11)
    visits = pd.DataFrame(visit)
    return scans, pd.concat([visits.assign(VISITYR=2010, NACCUDSD=1), visits])


def test_qc_is_joined_from_a_separate_table(read_study, small_cohort, nacc_tables):
    scans, visits = nacc_tables
    qc = scans[["NACCID", "LONIUID"]].assign(PASS_FAIL=np.where(ROW == 5, "Fail", "Pass")).drop(6)
    cohort = read_study({"tau": scans, "uds": visits, "petqc": qc[::-1]})
    assert_fitted(cohort, small_cohort, ROW > 6)
    assert cohort.table["reason"][:7].tolist() == [
        *["a tracer other than FTP"] * 2,
        "no tracer",
        "no diagnosis within 183 days",
        "another diagnosis",
        *["QC not passed"] * 2,
    ]
    assert cohort.reader_output.clinical["NACCMMSE"][19:23].isna().tolist() == [
        False,
        True,
        True,
        False,
    ]


def test_year_with_thousands_separator_raises(read_study, nacc_tables):
    scans, visits = nacc_tables
    with pytest.raises(fe.InputError, match="line 2, column VISITYR.*not a year"):
        read_study({"tau": scans, "uds": visits.assign(VISITYR=visits["VISITYR"] / 1000)})


def test_mixed_protocol_qc_applies_and_wide_uds_is_pruned(
    read_study, small_cohort, nacc_tables, monkeypatch
):
    scans, visits = nacc_tables
    scans = scans.assign(QC_IMAGE=np.where(ROW == 5, 2, 1), QC_TIMING=np.where(ROW == 6, 0, 1))
    visits = visits.reindex(
        columns=[*(f"ITEM{number}" for number in range(800)), *visits], fill_value=-4
    )
    monkeypatch.setattr(table_module, "MAX_CELLS", 20_000)  # a tenth of the whole table
    assert_fitted(read_study({"tau": scans, "uds": visits}), small_cohort, ROW > 6)


def test_latest_processing_of_a_scan_is_used(
    read_study, small_cohort, nacc_tables, berkeley_values
):
    scans, visits = nacc_tables
    scans = scans.assign(PROCESSDATE="2025-01-01", QC_NOTES=88)
    earlier = scans[10:12].assign(PROCESSDATE="2024-01-01", **(1.1 * berkeley_values[10:12]))
    uds = visits.rename(columns={"SEX": "NACCSEX"})
    cohort = read_study({"tau": pd.concat([scans, earlier]), "uds": uds})

    assert_fitted(cohort, small_cohort, ROW > 4)
    assert set(cohort.table["reason"][120:]) == {"an earlier processing of a scan"}

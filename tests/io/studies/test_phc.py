"""An invented cohort in the ADSP-PHC layout."""

import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe
from tests.support.reading import ROW, assert_fitted


def test_phc_codes_select_the_expected_scans(
    read_study, small_cohort, rounded_people, berkeley_values
):
    scans = berkeley_values.assign(
        SUBJID=ROW[::-1] + 1,
        RID=ROW + 1,
        PHC_SCANDATE="2021-03-20",
        PHC_Age_PET=rounded_people["age"],
        PHC_TRACER=np.select([ROW < 3, ROW < 6], ["MK", "PI"], "FTP"),
        PHC_QC_IMAGE=np.select([ROW == 6, ROW == 7], [0, 2], 1),
        PHC_QC_TIMING=np.where(ROW == 8, 0, 1),
    )
    diagnosis = (
        rounded_people["diagnosis"]
        .map({"CN": 1, "MCI": 2, "Dementia": 3})
        .mask(ROW == 9, 4)
        .mask(ROW == 10, 5)
    )
    demographics = pd.DataFrame(
        {"RID": ROW + 1, "PHC_Diagnosis": diagnosis, "PHC_Sex": 1 + (rounded_people["sex"] == "F")}
    )
    cohort = read_study({"tau": scans, "people": demographics})
    assert_fitted(cohort, small_cohort, ROW > 10)
    assert cohort.table["detail"][[0, 3, 9]].tolist() == ["MK6240", "PI2620", "Other dementia"]
    with pytest.raises(fe.InputError, match="no scan is left"):
        read_study({"tau": scans.drop(columns="RID"), "people": demographics})


def test_phc_diagnosis_is_joined_by_visit_number(
    read_study, small_cohort, rounded_people, berkeley_values
):
    ids = {"NACCID": [f"NACC9{row:05d}" for row in ROW]}
    scans = berkeley_values.assign(
        **ids, PHC_Visit=2, PHC_Age_PET_Tau=rounded_people["age"], SCANDATE="2022-05-01"
    )
    scans = scans.assign(PHC_TRACER_SUVR_WARNING="not across tracers", PHC_QC_NOTES=88)
    visit = pd.DataFrame(ids).assign(PHC_Sex=1 + (rounded_people["sex"] == "F"))
    codes = rounded_people["diagnosis"].map({"CN": 1, "MCI": 2, "Dementia": 3})
    visits = [visit.assign(PHC_Visit=n, PHC_Diagnosis=x) for n, x in [(1, 1), (2, codes), (3, 3)]]
    assert_fitted(
        read_study({"tau": scans, "diagnosis": pd.concat(visits)}), small_cohort, ROW >= 0
    )

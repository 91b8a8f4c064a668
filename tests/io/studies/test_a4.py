"""An invented cohort in A4's layouts."""

import numpy as np
import pandas as pd
import pytest

from tests.support.reading import ROW


@pytest.mark.parametrize("prefix", ["Mean.", "PVC_", "long"])
def test_each_layout_gives_suvr_and_unimpaired_diagnoses(
    read_study, small_cohort, rounded_people, prefix
):
    ids = [f"B9{row:07d}" for row in ROW]
    reference_uptake = np.linspace(0.6, 1.6, 120)
    names = small_cohort.values.columns.str.replace("-", ".")
    scans = (
        small_cohort.values.set_axis(prefix + names, axis=1)
        .mul(reference_uptake, axis=0)
        .assign(BID=ids)
    )
    scans[f"{prefix}Left.Cerebellum.Cortex"] = 0.9 * reference_uptake
    scans[f"{prefix}Right.Cerebellum.Cortex"] = 1.1 * reference_uptake
    if prefix == "long":
        scans = small_cohort.values.assign(BID=ids, VISCODE=4).melt(
            ["BID", "VISCODE"], None, "brain_region", "suvr_cer"
        )
    demographics = rounded_people[["sex"]].assign(
        BID=ids, AGEYR=rounded_people["age"], amyloid=1 - small_cohort.is_control
    )
    cohort = read_study({"tau": scans, "subjects": demographics}, amyloid="patients")
    assert cohort.is_control.tolist() == small_cohort.is_control.tolist()
    assert set(cohort.table["diagnosis"]) == {"CN"}
    np.testing.assert_allclose(cohort.values, small_cohort.values[cohort.values.columns])


def test_amyloid_status_comes_from_the_visual_read(read_study, small_cohort, rounded_people):
    ids = pd.DataFrame({"BID": [f"B9{row:07d}" for row in ROW]})
    status = np.where(small_cohort.is_control, "negative", "positive")
    tables = {
        "tau": ids.join(small_cohort.values),
        "subjects": ids.assign(
            AGEYR=rounded_people["age"], SEX=rounded_people["sex"], APOEGN="E3/E4"
        ),
        "read": ids.assign(
            VISCODE=2, scan_date_DAYS_CONSENT=20, ligand="Florbetapir", overall_score=status
        ),
    }
    cohort = read_study(tables, amyloid="patients")

    assert cohort.is_control.tolist() == small_cohort.is_control.tolist()
    assert cohort.reader_output.demographics["apoe"].eq(1).all()

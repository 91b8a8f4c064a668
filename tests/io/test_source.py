import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe
from tests.support.reading import FIRST_TEN, ROW


def test_used_columns_are_logged_and_recorded(wide_table, save_table, run_command):
    run = run_command(
        save_table(wide_table.assign(Visit=1, PET_date="2020-01-15", tracer="FTP", QC="pass"))
    )
    recorded = (run.output_directory / "logs/provenance.json").read_text()
    for role in [
        "id: participant_id",
        "session: Visit",
        "date: PET_date",
        "tracer: tracer",
        "qc: QC",
        "age: age",
    ]:
        assert f"{role} in table.csv" in run.stdout and role in recorded


@pytest.mark.parametrize(
    ("first", "later"), [("m06", "y1"), ("y1", "18months"), ("w26", "M12"), ("v2", "v10")]
)
def test_visits_are_ordered_by_session_time(wide_table, get_fitted_mask, first, later):
    table = pd.concat([wide_table.assign(visit=later), wide_table.assign(visit=first)]).assign(
        SES=3
    )
    assert get_fitted_mask(table) == [False] * 120 + [True] * 120
    with pytest.raises(fe.InputError, match=f"came first .visit3, {first}"):
        get_fitted_mask(table.replace({"visit": {later: "visit3"}}))


def test_similar_ids_are_distinct_and_copied_scans_are_excluded(wide_table, get_fitted_mask):
    wide_table["participant_id"] = [f"{1 + row // 60:03d}_S_{row % 60:04d}" for row in ROW]
    wide_table.iloc[1, 4:] = wide_table.iloc[0, 4:]
    assert get_fitted_mask(wide_table) == list(ROW > 1)


def test_all_tracers_pools_only_known_tau_tracers(wide_table, get_fitted_mask):
    table = wide_table.assign(tracer=np.where(FIRST_TEN, "[11C]PK11195", "FTP"))
    assert get_fitted_mask(table, tracer="all") == list(~FIRST_TEN)
    table = wide_table.assign(tracer=np.where(FIRST_TEN, "XYZ1", "FTP"))
    with pytest.raises(fe.InputError, match="XYZ1 is not a known tau tracer"):
        get_fitted_mask(table, tracer="all")
    assert all(get_fitted_mask(table, tracer=("FTP", "XYZ1")))


def test_patient_label_limits_amyloid_positive_patients(wide_table, get_fitted_mask):
    is_cn = wide_table["diagnosis"] == "CN"
    is_positive = ~is_cn | (ROW % 4 == 0)
    table = wide_table.assign(amyloid=is_positive.astype(int))

    assert all(get_fitted_mask(table, amyloid="both"))
    assert all(get_fitted_mask(table, amyloid="both", patient_label=("CN", "MCI", "Dementia")))
    selected = get_fitted_mask(table, amyloid="both", patient_label=("MCI", "Dementia"))
    assert selected == list(~(is_cn & is_positive))

import shutil

import pandas as pd
import pytest

import fastebm_neuro as fe
from tests.support import formats
from tests.support.formats import write_file
from tests.support.reading import assert_is_suvr, read_cohort


def test_moved_derivative_uses_demographics_or_dataset_link(tiny_cohort, tmp_path):
    moved = shutil.move(formats.write_petprep(tmp_path / "raw", tiny_cohort), tmp_path / "moved")
    with pytest.raises(fe.InputError, match="No diagnosis column"):
        read_cohort(moved)
    assert_is_suvr(read_cohort(moved, demographics=str(tmp_path / "raw")), tiny_cohort)
    write_file(moved / "dataset_description.json", {"DatasetLinks": {"raw": str(tmp_path / "raw")}})
    assert_is_suvr(read_cohort(moved), tiny_cohort)


def test_baseline_diagnosis_does_not_apply_to_later_sessions(tiny_cohort, tmp_path):
    root = formats.write_clinica(tmp_path, tiny_cohort)
    for path in root.glob("subjects/sub-000/*/*/*/*/*desikan*"):
        write_file(type(path)(str(path).replace("M000", "M024")), path.read_text())
    first, later = read_cohort(root).table.query("participant_id == 'sub-000'").itertuples()
    assert later.age == pytest.approx(first.age + 2) and pd.isna(later.diagnosis)
    visit = {"participant_id": ["sub-000"], "session_id": "ses-M024", "diagnosis": "MCI"}
    write_file(root / "phenotype/clinic.tsv", pd.DataFrame(visit))
    diagnoses = read_cohort(root).table.query("participant_id == 'sub-000'")["diagnosis"]
    assert diagnoses.tolist() == [tiny_cohort.people["diagnosis"][0], "MCI"]


def test_diagnosis_is_matched_by_session_date(tiny_cohort, tmp_path):
    derivative = formats.write_petprep(tmp_path, tiny_cohort)
    for person, clinic in [("sub-000", "2020-02-01"), ("sub-001", "2019-01-01")]:
        visits = {"session_id": ["ses-00", "ses-01"], "acq_time": [clinic, "2020-03-01T10:00:00"]}
        diagnoses = {"diagnosis": ["AD", None]}
        write_file(tmp_path / f"{person}/{person}_sessions.tsv", pd.DataFrame(visits | diagnoses))
    table = read_cohort(derivative).table
    assert table["diagnosis_days"][:3].tolist() == [29, 425, 0]
    assert table["in_fit"][:3].tolist() == [True, False, True]
    assert table["age"][0] == pytest.approx(
        50 + 29 / 365.25
    )  # participants.tsv has the first visit

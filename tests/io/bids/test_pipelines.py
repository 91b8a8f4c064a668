"""PETsurfer-BIDS, FreeSurfer's SUBJECTS_DIR, and the selection of one pipeline among several."""

import re
import shutil

import nibabel
import numpy as np
import pytest

import fastebm_neuro as fe
from tests.support import formats
from tests.support.formats import write_file
from tests.support.reading import DK64, assert_is_suvr, read_cohort


def compute_thickness(cohort):
    return (3.2 - 0.5 * cohort.values).round(3)


def write_subjects_directory(root, cohort):
    for row, person in formats.create_participant_table(cohort)["participant_id"].items():
        formats.write_freesurfer_subject(root / person, compute_thickness(cohort).loc[row])
    formats.write_freesurfer_subject(root / "fsaverage", compute_thickness(cohort).mean())
    return root


def read_thickness_scans(root, **options):
    return fe.read_scans(root, fe.Settings(measure="thickness", **options), for_fit=False)


def test_only_pipeline_of_a_raw_dataset_is_selected(tiny_cohort, tmp_path):
    derivative = formats.write_petprep(tmp_path, tiny_cohort)
    assert_is_suvr(read_cohort(tmp_path), tiny_cohort)
    shutil.copytree(derivative, tmp_path / "derivatives/again")
    with pytest.raises(fe.InputError, match=r"again.*petprep. Give one"):
        read_cohort(tmp_path)


def test_petsurfer_bids_is_selected_by_source(tiny_cohort, tmp_path):
    doubled = fe.simulate.Simulated(
        2 * tiny_cohort.values.round(3), tiny_cohort.people, tiny_cohort.onset
    )
    derivative = formats.write_petsurfer_bids(tmp_path, doubled)
    formats.write_petprep(tmp_path, tiny_cohort)
    with pytest.raises(fe.InputError, match="petprep.*petsurfer. Give one"):
        read_cohort(tmp_path)
    assert_is_suvr(read_cohort(tmp_path, source="petprep"), tiny_cohort)
    next(derivative.glob("sub-003/*/pet/*SUVR_kinpar.tsv")).unlink()
    path = next(derivative.glob("sub-004/*/pet/*SUVR_kinpar.tsv"))
    path.rename(str(path).replace("_model", "_run-2_model"))
    cohort = read_cohort(tmp_path, source="petsurfer")
    assert_is_suvr(cohort, tiny_cohort, 2)
    assert cohort.table.query("not in_fit")["participant_id"].tolist() == ["sub-003"]
    assert "pvc" not in cohort.scans.metadata


def test_other_kinetic_models_raise(tiny_cohort, tmp_path):
    for path in formats.write_petsurfer_bids(tmp_path, tiny_cohort).rglob("*model-SUVR*"):
        path.unlink()
    with pytest.raises(fe.InputError, match="MRTM2, whose parameters are not SUVR"):
        read_cohort(tmp_path)


def test_measure_selects_between_petprep_and_freesurfer(tiny_cohort, tmp_path):
    formats.write_petprep(tmp_path, tiny_cohort)
    subjects_directory = write_subjects_directory(tmp_path / "derivatives/freesurfer", tiny_cohort)
    assert_is_suvr(read_cohort(tmp_path), tiny_cohort)
    write_file(tmp_path / "participants.tsv", formats.create_participant_table(tiny_cohort))
    expected = compute_thickness(tiny_cohort)[DK64]
    cohort = read_cohort(tmp_path, measure="thickness")
    assert len(cohort.table) == 20
    np.testing.assert_allclose(cohort.values, expected)
    volumes = read_cohort(subjects_directory, measure="volume", subcortical="hippocampus").values
    np.testing.assert_allclose(volumes[DK64], 1000 * expected)
    assert volumes.drop(columns=DK64).iloc[0].tolist() == [4100.5, 4300.5]
    with pytest.raises(fe.InputError, match="no suvr. Choose measure='thickness'"):
        read_cohort(subjects_directory)
    with pytest.raises(fe.InputError, match="Hippocampus. Remove them from subcortical"):
        read_cohort(subjects_directory, measure="thickness", subcortical="hippocampus")


def test_freesurfer_overlays_are_not_pet_surfaces(tiny_cohort, tmp_path):
    for side in ("lh", "rh"):
        formats.write_freesurfer_subject(tmp_path / "bert", compute_thickness(tiny_cohort).loc[0])
        image = nibabel.MGHImage(np.full((10242, 1, 1), 2.5, np.float32), np.eye(4))
        image.to_filename(tmp_path / f"bert/surf/{side}.thickness.fsaverage5.mgh")
    with pytest.raises(fe.InputError, match="no surface files of suvr"):
        read_cohort(tmp_path, regions="vertices")
    assert (read_thickness_scans(tmp_path, regions="vertices").values == 2.5).all(axis=None)


def test_other_parcellation_is_selected_by_table(tiny_cohort, tmp_path):
    thickness = compute_thickness(tiny_cohort).loc[0]
    for offset, name in enumerate(["aparc", "aparc.pial", "aparc.DKTatlas"]):
        formats.write_freesurfer_subject(tmp_path / "bert", thickness + offset / 2, name)
    for offset, options in [(0, {}), (1, {"table": "DKT"})]:
        values = read_thickness_scans(tmp_path, **options).values.iloc[0]
        np.testing.assert_allclose(values[DK64], thickness[DK64] + offset)


def test_longitudinal_directories_supersede_their_inputs(tiny_cohort, tmp_path, caplog):
    thickness = compute_thickness(tiny_cohort)
    names = ["P1_MR1.long.P1", "P1_MR2.long.P1", "P2_MR1.long.P2", "P1", "P2"]
    for row, name in enumerate([*names, "P1_MR1", "P1_MR2", "P2_MR1", "P2_MR2"]):
        formats.write_freesurfer_subject(tmp_path / name, thickness.loc[row])
    scans = read_thickness_scans(tmp_path)
    assert scans.info["participant_id"].tolist() == ["P1", "P1", "P2", "P2_MR2"]
    assert scans.info["error_reason"].notna().tolist() == [False, False, False, True]
    assert "no TIMEPOINT.long.BASE directory: P2_MR2." in caplog.text
    np.testing.assert_allclose(scans.values[DK64][:3], thickness[DK64][:3])
    selected = read_thickness_scans(tmp_path, participant_label="P1", session_label="MR2")
    np.testing.assert_allclose(selected.values[DK64], thickness.loc[[1], DK64])


def test_incomplete_subjects_are_reported(tiny_cohort, tmp_path):
    write_subjects_directory(tmp_path, tiny_cohort)
    (tmp_path / "sub-001/stats/rh.aparc.stats").unlink()
    shutil.rmtree(tmp_path / "sub-002/stats")
    formats.write_freesurfer_subject(
        tmp_path / "sub-002", compute_thickness(tiny_cohort).loc[2], "BA"
    )
    info = read_thickness_scans(tmp_path).info.set_index("participant_id")
    assert info["error_reason"].dropna().index.tolist() == ["sub-001", "sub-002"]
    (tmp_path / "sub-003/stats/lh.aparc.stats").write_text("")
    with pytest.raises(fe.InputError, match="sub-003/stats/lh.aparc.stats has no values"):
        read_thickness_scans(tmp_path)


def test_nested_subjects_directory_raises_with_a_valid_input_path(tiny_cohort, tmp_path):
    for row, name in enumerate(["bert", "ernie"]):
        formats.write_freesurfer_subject(
            tmp_path / "fs" / name, compute_thickness(tiny_cohort).loc[row]
        )
    with pytest.raises(fe.InputError) as error:
        read_thickness_scans(tmp_path)
    advised_input = re.search(r"SUBJECTS_DIR (.*) as the input", str(error.value))[1]
    assert read_thickness_scans(advised_input).info["participant_id"].tolist() == ["bert", "ernie"]

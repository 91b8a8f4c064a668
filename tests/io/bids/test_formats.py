import shutil

import nibabel
import numpy as np
import pytest

import fastebm_neuro as fe
from tests.support import formats
from tests.support.reading import DK64, assert_is_suvr, read_cohort

FIT_OPTIONS = {"draws": 0, "resamples": 0}


@pytest.fixture(scope="module")
def expected_ranks(small_cohort):
    covariates = formats.create_participant_table(small_cohort)[["age", "sex"]]
    values = small_cohort.values[DK64].round(3)
    return fe.fit(values, small_cohort.is_control, covariates, **FIT_OPTIONS).events["rank"]


@pytest.mark.parametrize("write", formats.WRITERS)
def test_every_format_gives_the_same_values_and_ranks(
    write, small_cohort, expected_ranks, tmp_path
):
    cohort = read_cohort(write(tmp_path, small_cohort))
    assert cohort.table["in_fit"].sum() == len(small_cohort.values)
    assert_is_suvr(cohort, small_cohort)
    model = fe.fit(cohort.values, cohort.is_control, cohort.covariates, **FIT_OPTIONS)
    assert model.events["rank"].equals(expected_ranks)


@pytest.mark.parametrize(
    ("corrupt", "words", "code"),
    [
        (lambda path: path.write_text(path.read_text()[:-200]), ["sub-002_ses-01", "line 3"], 65),
        (
            lambda path: path.write_text(path.read_text().replace("4800", "x")),
            ["sub-002", "frame_start"],
            65,
        ),
        (
            lambda path: path.rename(path.with_name(path.name.replace("002", "009"))),
            ["under sub-002"],
            16,
        ),
        (
            lambda path: shutil.copy(path, str(path).replace("_desc", "_run-2_desc")),
            ["one visit"],
            65,
        ),
        (
            lambda path: (path.parents[3] / "dataset_description.json").write_text("{"),
            ["not JSON"],
            16,
        ),
    ],
)
def test_corrupt_derivative_exits_with_its_location(
    tiny_cohort, tmp_path, run_command, corrupt, words, code
):
    derivative = formats.write_petprep(tmp_path / "raw", tiny_cohort)
    corrupt(next(derivative.glob("sub-002/*/pet/*")))
    run_command(derivative).assert_error(*words, exit_code=code)


def test_unusable_images_are_excluded_and_corrupt_ones_raise(tiny_cohort, tmp_path):
    root = formats.write_images(tmp_path, tiny_cohort)
    path = next(root.glob("sub-000/pet/*.nii.gz"))
    image = nibabel.load(path)
    shifted = image.affine + np.eye(4, k=3) * 4
    nibabel.Nifti1Image(image.get_fdata(), shifted).to_filename(path)
    next(root.glob("sub-001/anat/*")).unlink()
    details = read_cohort(root).table["detail"]
    assert "does not cover" in details[0] and "no aparc+aseg" in details[1]
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(fe.InputError, match="Cannot read .*sub-000"):
        read_cohort(root)


def test_empty_summary_raises_and_missing_file_is_listed(small_cohort, tmp_path):
    summaries = formats.write_segstats(tmp_path / "summaries", small_cohort)
    (summaries / "notes2.txt").write_text("")
    assert len(fe.read_scans(summaries).info) == len(small_cohort.values)
    (summaries / "sub-007.txt").write_text("")
    with pytest.raises(fe.InputError, match="sub-007.txt has no values"):
        fe.read_scans(summaries)

    subjects = formats.write_petsurfer(tmp_path / "subjects", small_cohort)
    (subjects / "007/gtmpvc.output/gtm.stats.dat").unlink()
    (subjects / "fsaverage5").mkdir()
    error_reasons = (
        fe.read_scans(subjects).info.set_index("participant_id")["error_reason"].dropna()
    )
    assert error_reasons.to_dict() == {"007": "no file with regional values"}

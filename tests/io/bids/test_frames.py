"""Frame times, their units, and the window that is averaged."""

import nibabel
import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe
from tests.support import formats
from tests.support.formats import write_file
from tests.support.reading import assert_is_suvr, read_cohort


def rewrite_curves(derivative, transform):
    for path in derivative.rglob("*_tacs.tsv"):
        write_file(path, transform(pd.read_csv(path, sep="\t"), int(path.name[4:7])))


def shift_frames(curves, seconds):
    curves[["frame_start", "frame_end"]] += seconds
    return curves


def write_scaled_times(root, cohort, start_scale, duration_scale, injection_start):
    """Write frames from 0 to 20 minutes, with their starts and durations in other units."""

    def scale_times(curves, _):
        start = start_scale * np.array([0, 300])
        return curves.assign(
            frame_start=start, frame_end=start + duration_scale * np.array([300, 900])
        )

    derivative = formats.write_petprep(root, cohort)
    rewrite_curves(derivative, scale_times)
    write_file(root / "pet.json", {"InjectionStart": injection_start})
    return derivative


def test_dynamic_scan_uses_the_default_window(tiny_cohort, tmp_path):
    derivative = formats.write_petprep(tmp_path, tiny_cohort)
    for path in derivative.rglob("*_tacs.tsv"):
        late = pd.read_csv(path, sep="\t")
        early = (late[:1] * 0 + 1e4).assign(frame_start=0, frame_end=4800)
        write_file(path, pd.concat([early, late[: 1 if "sub-000" in path.name else 2]]))
    write_file(tmp_path / "pet.json", {"InjectionStart": 0})
    cohort = read_cohort(derivative)
    assert_is_suvr(cohort, tiny_cohort)
    assert cohort.table["detail"][0] == "frames from 0 to 85 min miss 80-100 min"
    assert (read_cohort(derivative, frames=(0, 10)).values == 1).all(axis=None)
    for path in list(derivative.rglob("*_tacs.tsv")):
        path.rename(str(path).replace("18FAV1451", "new"))
    with pytest.raises(fe.InputError, match="dynamic scan.*frames="):
        read_cohort(derivative)


def test_window_is_relative_to_injection(tiny_cohort, tmp_path):
    def extend_frames(late_frames, _):
        outer_frames = pd.concat([late_frames[:1] * 0 + 1e4] * 2).assign(
            frame_start=[1800, 6000], frame_end=[4800, 7800]
        )
        return shift_frames(pd.concat([late_frames, outer_frames]), -1800)

    derivative = formats.write_petprep(tmp_path, tiny_cohort)
    rewrite_curves(derivative, extend_frames)
    with pytest.raises(fe.InputError, match="InjectionStart.*frames="):
        read_cohort(derivative)
    write_file(tmp_path / "trc-18FAV1451_pet.json", {"InjectionStart": -1800})
    write_file(tmp_path / "trc-PIB_pet.json", {"InjectionStart": 0})
    write_file(
        tmp_path / "sub-003/ses-01/pet/sub-003_ses-01_trc-18FAV1451_pet.json",
        {"InjectionStart": 900},
    )
    cohort = read_cohort(derivative)
    assert_is_suvr(cohort, tiny_cohort)
    assert cohort.table["detail"].dropna().to_dict() == {
        3: "frames from -15 to 85 min miss 80-100 min"
    }


def test_scans_outside_the_default_window_are_excluded_even_if_a_majority(tiny_cohort, tmp_path):
    derivative = formats.write_petprep(tmp_path, tiny_cohort)
    rewrite_curves(
        derivative,
        lambda curves, row: shift_frames(curves, -3600 if row < 12 else 300 * (row == 19)),
    )
    cohort = read_cohort(derivative)
    assert cohort.table["in_fit"].tolist() == [False] * 12 + [True] * 8
    assert cohort.scans.metadata["frames"] == "80-100 min, 85-105 min"


def test_petsurfer_averages_every_frame(tiny_cohort, tmp_path):
    formats.write_petsurfer(tmp_path, tiny_cohort)
    for person, _, uptake, _ in formats.iterate_scans(tiny_cohort):
        frames = formats.create_tacs_table(uptake).iloc[:, 2:].T
        directory = tmp_path / person.removeprefix("sub-") / "gtmpvc.output"
        nibabel.Nifti1Image(frames.to_numpy()[:, None, None], np.eye(4)).to_filename(
            directory / "gtm.nii.gz"
        )
        rows = pd.read_csv(directory / "gtm.stats.dat", sep=r"\s+", header=None)
        rows[6] = frames[0].to_numpy()
        rows.to_csv(directory / "gtm.stats.dat", sep=" ", header=False, index=False)
    with pytest.raises(fe.InputError, match="gtm.nii.gz has 2 frames.*FrameDuration"):
        read_cohort(tmp_path)
    write_file(
        tmp_path / "pet.json",
        {"FrameTimesStart": [0, 300], "FrameDuration": [300, 900], "InjectionStart": -4800},
    )
    cohort = read_cohort(tmp_path)
    assert_is_suvr(cohort, tiny_cohort)
    assert (cohort.scans.metadata["frames"], cohort.scans.metadata["pvc"]) == ("80-100 min", "gtm")


def test_combined_runs_use_clock_of_first_run(tiny_cohort, tmp_path):
    def prepend_early_run(late_frames, _):
        early_frame = (late_frames[:1] * 0 + 1e4).assign(frame_start=1800, frame_end=3600)
        return shift_frames(pd.concat([early_frame, late_frames]), -1800)

    derivative = formats.write_petprep(tmp_path, tiny_cohort, "")
    rewrite_curves(derivative, prepend_early_run)
    for person in formats.create_participant_table(tiny_cohort)["participant_id"]:
        for run, injection_start in [(2, -1800), (10, -4800)]:
            write_file(
                tmp_path / f"{person}/ses-01/pet/{person}_ses-01_run-{run}_pet.json",
                {"TracerName": "flortaucipir", "InjectionStart": injection_start},
            )
    cohort = read_cohort(derivative)
    assert_is_suvr(cohort, tiny_cohort)
    assert (len(cohort.values), cohort.scans.metadata["frames"]) == (20, "80-100 min")


def test_times_in_milliseconds_are_converted(tiny_cohort, tmp_path, caplog):
    derivative = write_scaled_times(tmp_path, tiny_cohort, 1000, 1000, -4_800_000)
    cohort = read_cohort(derivative)
    assert_is_suvr(cohort, tiny_cohort)
    assert cohort.scans.metadata["frames"] == "80-100 min"
    assert caplog.text.count("read as milliseconds") == 1
    assert len(read_cohort(derivative, frames=(80, 100)).values) == 20


@pytest.mark.parametrize(
    "units",
    [(1, 1, -4_800_000), (1000, 1000, -4800), (1, 1000, 0), (1000, 1, 0), (1 / 60, 1 / 60, -80)],
)
def test_times_in_mixed_units_or_minutes_raise(tiny_cohort, tmp_path, units):
    with pytest.raises(fe.InputError, match="sub-000.*milliseconds or minutes.*in seconds"):
        read_cohort(write_scaled_times(tmp_path, tiny_cohort, *units))


def test_frames_option_without_frame_times_warns(tiny_cohort, tmp_path, caplog):
    read_cohort(formats.write_segstats(tmp_path, tiny_cohort), frames=(80, 100))
    assert "frames does not apply to sub-000.txt" in caplog.text

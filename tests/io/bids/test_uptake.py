import pandas as pd
import pytest

import fastebm_neuro as fe
from tests.support import formats
from tests.support.formats import write_file
from tests.support.reading import assert_is_suvr, read_cohort


def write_reference_curves(derivative, cohort, label, factor):
    """Write the curves of a mask whose uptake is `factor` times that of the cerebellar cortex."""
    for person, _, uptake, _ in formats.iterate_scans(cohort):
        reference_uptake = pd.Series({label: factor * uptake["Left-Cerebellum-Cortex"] / 0.875})
        name = f"{person}_ses-01_trc-18FAV1451_label-{label}_desc-preproc_tacs.tsv"
        write_file(
            derivative / person / "ses-01/pet" / name, formats.create_tacs_table(reference_uptake)
        )


def test_scan_without_the_reference_curve_is_excluded(tiny_cohort, tmp_path):
    derivative = formats.write_petprep(tmp_path, tiny_cohort)
    for person, _, uptake, _ in list(formats.iterate_scans(tiny_cohort))[1:]:
        reference_uptake = pd.Series({"cerebellum": uptake["Left-Cerebellum-Cortex"] / 0.875 / 2})
        name = f"{person}_ses-01_trc-18FAV1451_label-cerebellum_desc-preproc_tacs.tsv"
        write_file(
            derivative / person / "ses-01/pet" / name, formats.create_tacs_table(reference_uptake)
        )
    cohort = read_cohort(derivative)
    assert_is_suvr(cohort, tiny_cohort, 2)
    assert cohort.table["detail"][0].startswith("no label-cerebellum curve")
    assert (cohort.scans.metadata["reference"], cohort.scans.metadata["frames"]) == (
        "label-cerebellum",
        "80-100 min",
    )
    assert_is_suvr(read_cohort(derivative, reference="cerebellum-cortex"), tiny_cohort)
    assert_is_suvr(read_cohort(derivative, reference="47"), tiny_cohort, 1 / 1.375)


def test_surface_files_in_activity_units_raise(tmp_path):
    fe.simulate.write_surface_files(tmp_path, fe.simulate.vertex_cohort((2, 1, 1)))
    sidecar = tmp_path / "sub-0001/pet/sub-0001_hemi-L_space-fsaverage5_pet.json"
    write_file(sidecar, {"Units": "kBq/mL"})
    with pytest.raises(fe.InputError, match="sub-0001.*holds kBq/mL"):
        read_cohort(tmp_path, regions="vertices")
    write_file(sidecar, {"Units": "SUVR"})
    assert len(read_cohort(tmp_path, regions="vertices").values) == 4


@pytest.mark.parametrize("suffix", ["tacs", "timeseries"])
def test_earlier_petprep_file_names_are_read(tiny_cohort, tmp_path, suffix):
    derivative = formats.write_petprep(tmp_path, tiny_cohort)
    for person, _, uptake, _ in formats.iterate_scans(tiny_cohort):
        path = next(derivative.glob(f"{person}/*/pet/*"))
        path.rename(str(path).replace("_tacs", f"_{suffix}"))
        reference_uptake = pd.Series({"cerebellum": uptake["Left-Cerebellum-Cortex"] / 0.875 / 2})
        write_file(
            path.with_name(path.name.replace("_tacs", f"_ref-cerebellum_{suffix}")),
            formats.create_tacs_table(reference_uptake),
        )
    assert_is_suvr(read_cohort(derivative), tiny_cohort, 2)


def test_inferior_cerebellum_is_default_reference(tiny_cohort, tmp_path):
    derivative = formats.write_petprep(tmp_path, tiny_cohort)
    write_reference_curves(derivative, tiny_cohort, "cerebellum", 2)
    write_reference_curves(derivative, tiny_cohort, "inferiorcerebellum", 0.5)
    cohort = read_cohort(derivative)
    assert_is_suvr(cohort, tiny_cohort, 2)
    assert cohort.scans.metadata["reference"] == "label-inferiorcerebellum"
    for spelling in ("cerebellum", "label-cerebellum"):
        assert_is_suvr(read_cohort(derivative, reference=spelling), tiny_cohort, 0.5)

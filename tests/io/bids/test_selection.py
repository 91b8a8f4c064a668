import re
import shutil

import pandas as pd
import pytest

import fastebm_neuro as fe
from tests.support import formats
from tests.support.formats import write_file
from tests.support.reading import assert_is_suvr, read_cohort


@pytest.mark.parametrize(
    ("variant", "option", "first", "second"),
    [
        ({"entities": "_trc-18FAV1451_pvc-GTM"}, "pvc", "none", "gtm"),
        ({"entities": "_trc-18FMK6240"}, "tracer", "flortaucipir", "MK6240"),
        ({"seg": "aparcaseg"}, "segmentation", "gtm", "aparcaseg"),
    ],
)
def test_petprep_variants_raise_until_one_is_selected(
    tiny_cohort, tmp_path, variant, option, first, second
):
    doubled = fe.simulate.Simulated(
        2 * tiny_cohort.values.round(3), tiny_cohort.people, tiny_cohort.onset
    )
    formats.write_petprep(tmp_path, doubled, **variant)
    derivative = formats.write_petprep(tmp_path, tiny_cohort)
    with pytest.raises(fe.InputError, match=f"(?i){second} .20 files.*with {option}"):
        read_cohort(derivative)
    assert_is_suvr(read_cohort(derivative, **{option: second}), tiny_cohort, 2)
    next(derivative.glob("sub-003/*/pet/*1451_desc-preproc_seg-gtm_tacs.tsv")).unlink()
    cohort = read_cohort(derivative, **{option: first})
    assert_is_suvr(cohort, tiny_cohort)
    assert cohort.table.query("participant_id == 'sub-003'")["reason"].notna().all()
    assert "sub-003" in set(cohort.table["participant_id"])


def test_clinica_petsurfer_and_a4_variants_raise_until_one_is_selected(tiny_cohort, tmp_path):
    formats.write_clinica(tmp_path / "caps", tiny_cohort, "pons")
    with pytest.raises(fe.InputError, match="pons .20 files.*with reference"):
        read_cohort(formats.write_clinica(tmp_path / "caps", tiny_cohort))
    assert read_cohort(tmp_path / "caps", reference="pons").scans.metadata["reference"] == "pons"
    formats.write_petsurfer(tmp_path / "fs", tiny_cohort, "nopvc")
    with pytest.raises(fe.InputError, match="nopvc/gtm.stats.dat .20 files.*with table"):
        read_cohort(formats.write_petsurfer(tmp_path / "fs", tiny_cohort))
    assert_is_suvr(read_cohort(tmp_path / "fs", table="nopvc"), tiny_cohort)

    table = pd.read_csv(formats.write_a4(tmp_path / "a4", tiny_cohort) / "tau.csv", sep="\t")
    corrected = 2 * table.filter(like="ctx").rename(columns=lambda h: h.replace("Mean.", "PVC_"))
    write_file(tmp_path / "a4/tau.csv", table.join(corrected))
    with pytest.raises(fe.InputError, match="pvc='yes' or pvc='none'"):
        read_cohort(tmp_path / "a4")
    assert_is_suvr(read_cohort(tmp_path / "a4", pvc="yes"), tiny_cohort, 2)


def test_amyloid_scans_are_excluded_when_tau_has_no_tracer_entity(tiny_cohort, tmp_path):
    formats.write_petprep(tmp_path, tiny_cohort, "_trc-11CPIB")
    derivative = formats.write_petprep(tmp_path, tiny_cohort, "")
    for person in formats.create_participant_table(tiny_cohort)["participant_id"]:
        write_file(
            tmp_path / f"{person}/ses-01/pet/{person}_ses-01_pet.json", {"TracerName": "AV-1451"}
        )
    assert read_cohort(derivative).flow()[1:-1].to_dict() == {"a tracer other than FTP": 20}


def test_participant_without_files_is_listed(tiny_cohort, tmp_path):
    derivative = formats.write_petprep(tmp_path, tiny_cohort)
    shutil.rmtree(derivative / "sub-002/ses-01")
    excluded = read_cohort(derivative).table.query("not in_fit")
    assert excluded[["participant_id", "detail"]].to_numpy().tolist() == [
        ["sub-002", "no file with regional values"]
    ]


@pytest.mark.parametrize(
    ("name", "tracer"), [("Pittsburgh compound B", "PIB"), ("[18F]Florbetapir", "FBP")]
)
def test_tracer_name_takes_precedence_over_trc_label(tiny_cohort, tmp_path, name, tracer):
    derivative = formats.write_petprep(tmp_path, tiny_cohort, "_trc-tau")
    write_file(tmp_path / "pet.json", {"TracerName": name})
    with pytest.raises(fe.InputError, match=f"amyloid PET .{tracer}"):
        read_cohort(derivative)


def test_unstated_tracer_raises_and_both_remedies_work(tiny_cohort, tmp_path):
    derivative = formats.write_petprep(tmp_path, tiny_cohort)
    path = next(derivative.glob("sub-002/*/pet/*"))
    path = path.rename(str(path).replace("_trc-18FAV1451", ""))
    with pytest.raises(fe.InputError, match="sub-002.*TracerName.*tracer='FTP'"):
        read_cohort(derivative)
    assert len(read_cohort(derivative, tracer="FTP").values) == 19
    write_file(path.with_suffix(".json"), {"TracerName": "flortaucipir"})
    assert len(read_cohort(derivative).values) == 20


def test_every_offered_table_variant_can_be_selected(tiny_cohort, tmp_path):
    formats.write_petsurfer(tmp_path, tiny_cohort, "pvc")
    formats.write_petsurfer(tmp_path, tiny_cohort, "nopvc")
    with pytest.raises(fe.InputError, match="with table") as error:
        read_cohort(tmp_path)
    variants = re.findall(r"(\S+) \(20 files\)", str(error.value))
    corrections = [
        read_cohort(tmp_path, table=variant).scans.metadata["pvc"] for variant in variants
    ]
    assert pd.Series(corrections, variants).to_dict() == {
        "nopvc/gtm.stats.dat": "none",
        "pvc/gtm.stats.dat": "gtm",
    }

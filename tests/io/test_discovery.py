"""The advice for unrecognised names works when it is followed."""

import re

import pandas as pd
import pytest

import fastebm_neuro as fe
from tests.support import formats
from tests.support.reading import DK64, assert_is_suvr, read_cohort


def test_images_renamed_as_advised_are_read(tiny_cohort, tmp_path):
    root = formats.write_images(tmp_path, tiny_cohort)
    labels = [path.name[4:] for path in root.glob("sub-*")]

    def rename_files(old_pattern, new_name):
        for label in labels:
            path = next(root.glob(old_pattern.replace("01", label)))
            path.rename(root / new_name.replace("01", label))

    rename_files("sub-01/pet/*.json", "sub-01_pet.json")
    rename_files("sub-01/pet/*.nii.gz", "P01_tau.nii.gz")
    rename_files("sub-01/anat/*.nii.gz", "P01_labels.nii.gz")
    with pytest.raises(fe.InputError, match="recognised among P000_labels.nii.gz"):
        read_cohort(root)

    rename_files("P01_tau.nii.gz", "P01_pet.nii.gz")
    rename_files("P01_labels.nii.gz", "P01_aparc+aseg.nii.gz")
    with pytest.raises(fe.InputError, match="same participant") as error:
        read_cohort(root)

    pet_name, _, labels_name = re.findall(r"sub-01\S+\.nii\.gz", str(error.value))
    rename_files("P01_pet.nii.gz", pet_name)
    rename_files("P01_aparc+aseg.nii.gz", labels_name)
    assert_is_suvr(read_cohort(root), tiny_cohort)


def test_ucsf_codes_named_as_advised_are_read(numeric_table, save_table):
    headers = {region: f"ST{index}TA" for index, region in enumerate(DK64, 500)}  # invented codes
    thickness = 4 - numeric_table[DK64] / 2
    people = numeric_table[["participant_id", "diagnosis", "age", "sex"]]
    path = save_table(pd.concat([people, thickness.rename(columns=headers)], axis=1))
    with pytest.raises(fe.InputError, match="UCSFFSX codes .ST500TA.*ctx-lh-entorhinal"):
        read_cohort(path)
    cohort = read_cohort(path, columns=headers, measure="thickness")
    assert cohort.values[DK64].to_numpy() == pytest.approx(thickness.to_numpy())
    assert read_cohort(path, markers=["ST50*TA"]).values.shape == (120, 10)

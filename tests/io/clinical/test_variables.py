import numpy as np
import pytest

import fastebm_neuro as fe
from tests.support.reading import ROW


def test_site_numbers_are_categories(wide_table, save_table, run_command):
    table = save_table(wide_table.assign(SITEID=np.resize([3, 17, 900], len(wide_table))))
    terms = run_command(table, "--covariates", "siteid").read_table("covariate_effects")["term"]
    assert set(terms) == {"siteid: 3 - 17", "siteid: 900 - 17"}


def test_shifted_scan_date_gives_no_age_from_birth_date(wide_table, save_table):
    people = save_table(wide_table[["participant_id", "age"]], "people.csv")
    table = save_table(wide_table.drop(columns="age").assign(date="1905-03-20", DOB="1941-03-20"))
    assert fe.read_scans(table).info["age"].isna().all()
    actual = fe.read_scans(table, fe.Settings(demographics=str(people))).info["age"]
    np.testing.assert_allclose(actual, wide_table["age"].astype(float))


@pytest.mark.parametrize("header", ["scanner_id", "MRI_model", "SiteCode", "race", "coil_id"])
def test_numeric_identifier_covariate_is_a_category(wide_table, save_table, header):
    settings = fe.Settings(covariates=header)
    scans = fe.read_scans(save_table(wide_table.assign(**{header: ROW % 4 + 1})), settings)
    assert scans.covariates[header].tolist() == [str(row % 4 + 1) for row in ROW]


def test_label_none_is_a_category(wide_table, save_table):
    therapy = np.array(["None", "Lecanemab", ""])[ROW % 3]
    scans = fe.read_scans(
        save_table(wide_table.assign(therapy=therapy)), fe.Settings(groups="therapy")
    )
    assert scans.reader_output.group_labels["therapy"].fillna("").tolist() == therapy.tolist()

import pytest

import fastebm_neuro as fe
from tests.support.reading import FIRST_TEN


def read_fitted_table(source, **options):
    settings = fe.Settings(**options)
    cohort = fe.select_cohort(fe.read_scans(source, settings), settings)
    info = cohort.table.query("in_fit")[["diagnosis", "age", "sex", "is_control"]]
    return info.join(cohort.values).reset_index(drop=True)


def test_leading_zeros_missing_codes_and_censored_ages_are_parsed(wide_table, save_table):
    wide_table["participant_id"] = wide_table["participant_id"].str[1:]
    wide_table.loc[:3, "age"] = ["NA", "n/a", "-4", "89+"]
    people = save_table(wide_table.iloc[:, :4].astype({"participant_id": int}), "people.csv")
    scans = fe.read_scans(
        save_table(wide_table.drop(columns=["age"])), fe.Settings(demographics=str(people))
    )
    assert scans.info["participant_id"][7] == "007"
    assert scans.info["age"][:3].isna().all() and scans.info["age"][3] == 89


def test_ambiguous_dates_and_sex_codes_raise_until_specified(wide_table, save_table):
    dated = save_table(wide_table.assign(date="03/04/2020"))
    with pytest.raises(fe.InputError, match="line 2, column date.*date_order"):
        read_fitted_table(dated)
    assert fe.read_scans(dated, fe.Settings(date_order="dmy")).info["date"][0].month == 4
    coded = save_table(wide_table.replace({"sex": {"F": "1", "M": "2"}}))
    with pytest.raises(fe.InputError, match="column sex.*sex_codes"):
        read_fitted_table(coded)
    assert (
        read_fitted_table(coded, sex_codes={"1": "F", "2": "M"})["sex"].tolist()
        == wide_table["sex"].tolist()
    )


def test_numeric_qc_codes_raise_until_specified(wide_table, get_fitted_mask):
    table = wide_table.assign(QC=1 * FIRST_TEN)
    with pytest.raises(fe.InputError, match="line 2, column QC.*qc_codes"):
        get_fitted_mask(table)
    assert get_fitted_mask(table, qc_codes={"0": "pass", "1": "fail"}) == list(~FIRST_TEN)

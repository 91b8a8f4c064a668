"""An invented ADNI export, in current and earlier layouts."""

import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe
from tests.support.reading import ROW, assert_fitted, read_cohort


def assert_matches_truth(cohort, truth, age_tolerance=0.05, value_tolerance=6e-4):
    fitted = cohort.table[cohort.table["in_fit"]].set_index("participant_id")
    assert sorted(fitted.index) == sorted(truth.people.index)
    people = truth.people.loc[fitted.index]
    assert fitted["diagnosis"].tolist() == people["diagnosis"].tolist()
    assert fitted["sex"].tolist() == people["sex"].tolist()
    np.testing.assert_allclose(fitted["age"], people["age"], atol=age_tolerance)
    expected = truth.values.loc[fitted.index, cohort.values.columns]
    np.testing.assert_allclose(cohort.values, expected, atol=value_tolerance)


def match_first_scan(adni_export, *rows):
    """Replace one person's visits with (days from the first scan, diagnosis) pairs."""
    person = adni_export.truth.people.iloc[0]
    dates = [f"{person['date'] + pd.Timedelta(days=days):%Y-%m-%d}" for days, _ in rows]
    new_rows = pd.DataFrame({"EXAMDATE": dates, "DIAGNOSIS": [code for _, code in rows]})
    new_rows = new_rows.assign(PTID=person["PTID"], VISCODE2="bl")
    adni_export.edit_table(
        "DXSUM", lambda table: pd.concat([table[table["PTID"] != person["PTID"]], new_rows])
    )
    table = read_cohort(adni_export.directory).table
    return table[table["participant_id"] == person.name].sort_values("date").iloc[0]


def test_default_selection_matches_truth_and_counts_every_scan(adni_export, run_command):
    assert_matches_truth(read_cohort(adni_export.directory), adni_export.truth)
    run = run_command(adni_export.directory)
    fitted = run.read_table("scans")["in_fit"].sum()
    excluded = run.read_table("excluded")
    assert fitted + len(excluded) == len(adni_export.read_table("TAU"))
    for reason, count in excluded["reason"].value_counts().items():
        assert f"{count} excluded: {reason}" in run.stdout


def test_tables_are_detected_by_their_columns(adni_export):
    for name, other in [("TAU", "c.csv"), ("DXSUM", "a.csv"), ("PTDEMOG", "b.csv")]:
        adni_export.find_file(name).rename(adni_export.directory / other)
    (adni_export.directory / "notes.txt").write_text("Downloaded on Friday.")
    pd.DataFrame({"RID": [90001], "VISCODE": "bl", "AGE": 20, "Group": "AD"}).to_csv(
        adni_export.directory / "0_search.csv"
    )
    assert_matches_truth(read_cohort(adni_export.directory), adni_export.truth)


@pytest.mark.parametrize(
    ("reference", "suffix"),
    [
        ("INFERIORCEREBELLUM_SUVR", "_SUVR"),
        ("INFERIOR_CEREBGM_SUVR", "_SUVR"),
        ("CEREBELLUMGREYMATTER", ""),
    ],
)
def test_older_tau_tables_are_divided_by_their_reference(adni_export, reference, suffix):
    def convert_to_older_layout(table):
        table = table[(table["TRACER"] == "FTP") & (table["qc_flag"] == "2")]
        scale = np.linspace(0.7, 1.6, len(table))
        values = table.filter(like="CTX_").astype(float).mul(scale, axis=0)
        values = values.rename(columns=lambda name: name.replace("_SUVR", suffix))
        sizes = (values * 0 + 4000).rename(columns=lambda name: name.replace("_SUVR", "") + "_SIZE")
        fields = {"RID": table["RID"], "EXAMDATE": table["SCANDATE"], reference: scale}
        return pd.concat([pd.DataFrame(fields).assign(CTX_LH_UNKNOWN=1), values, sizes], axis=1)

    adni_export.edit_table("TAU", convert_to_older_layout)
    assert_matches_truth(read_cohort(adni_export.directory), adni_export.truth)


def test_pvc_table_is_not_mixed_and_takes_qc_from_the_uncorrected_table(adni_export, run_command):
    pvc = adni_export.read_table("TAU").drop(columns="qc_flag")
    pvc.to_csv(adni_export.directory / "UCBERKELEY_TAUPVC_6MM.csv", index=False)
    run_command(adni_export.directory).assert_error(
        "TAUPVC_6MM.csv", "TAU_6MM_invented.csv", "--table"
    )
    assert_matches_truth(read_cohort(adni_export.directory, table="taupvc"), adni_export.truth)


def test_older_diagnosis_columns_are_decoded(adni_export):
    def convert_to_older_layout(table):
        code = table.pop("DIAGNOSIS")
        phase = np.arange(len(table)) % 3
        change = code.map({"1": "7", "2": "4", "3": "5"})
        words = code.map({"1": "CN", "2": "MCI", "3": "Dementia"})
        return table.assign(
            DXCURREN=code.where(phase == 0, "-1"),
            DXCHANGE=change.where(phase == 1, "-4"),
            DIAGNOSIS=words.where(phase == 2, ""),
        )

    adni_export.edit_table("DXSUM", convert_to_older_layout)
    assert_matches_truth(read_cohort(adni_export.directory), adni_export.truth)


def test_adnimerge_age_is_advanced_from_baseline(adni_export):
    people = adni_export.truth.people.astype({"RID": str})
    merged = adni_export.read_table("DXSUM").merge(people[["RID", "age", "sex", "date"]])
    merged.assign(
        AGE=merged["age"] - 1826 / 365.25,
        EXAMDATE_bl=merged["date"] - pd.Timedelta(days=1826),
        DX=merged["DIAGNOSIS"].map({"1": "CN", "2": "MCI", "3": "Dementia"}),
        DX_bl="CN",
        PTGENDER=merged["sex"].map({"M": "Male", "F": "Female"}),
        ABETA=">1700",
    ).drop(columns=["DIAGNOSIS", "age", "sex", "date"]).to_csv(adni_export.directory / "merge.csv")
    adni_export.find_file("DXSUM").unlink()
    adni_export.find_file("PTDEMOG").unlink()
    assert_matches_truth(read_cohort(adni_export.directory), adni_export.truth, age_tolerance=1e-6)


def test_birth_year_gives_age_without_birth_month(adni_export):
    adni_export.edit_table("PTDEMOG", lambda table: table.assign(PTDOB=""))
    assert_matches_truth(read_cohort(adni_export.directory), adni_export.truth, age_tolerance=0.51)


def test_nearest_diagnosis_within_window_is_selected(adni_export):
    assert match_first_scan(adni_export, (-90, 1), (40, 2), (0, ""), (100, 3))["diagnosis"] == "MCI"
    assert match_first_scan(adni_export, (30, 3), (-30, 2))["diagnosis"] == "MCI"
    assert match_first_scan(adni_export, (183, 3))["in_fit"]
    assert match_first_scan(adni_export, (-184, 3))["reason"] == "no diagnosis within 183 days"
    assert "disagree on diagnosis" in match_first_scan(adni_export, (5, 1), (5, 3))["detail"]


def test_qc_window_and_tracer_options_change_the_selection(adni_export):
    adni_export.edit_table(
        "TAU", lambda table: table.assign(qc_flag=table["qc_flag"].mask(table.index < 20, "1"))
    )
    counts = {
        qc: read_cohort(adni_export.directory, qc=qc).flow().get("QC not passed", 0)
        for qc in ("pass", "partial", "any")
    }
    flags = adni_export.read_table("TAU").query("TRACER == 'FTP'")["qc_flag"]
    assert counts == {"pass": (flags != "2").sum(), "partial": (flags == "0").sum(), "any": 0}
    assert not any(
        "diagnosis" in reason
        for reason in read_cohort(adni_export.directory, window=999).flow().index
    )
    other = read_cohort(adni_export.directory, tracer="mk-6240", window=9999)
    assert set(other.table.query("in_fit")["tracer"]) == {"MK6240"}


def test_amyloid_table_is_not_read_as_tau(adni_export, run_command):
    amyloid = adni_export.read_table("TAU").assign(TRACER="FBP", CENTILOIDS=-4)
    amyloid.to_csv(adni_export.directory / "AMY.csv", index=False)
    assert_matches_truth(read_cohort(adni_export.directory), adni_export.truth)
    adni_export.find_file("TAU").unlink()
    run_command(adni_export.directory).assert_error("AMY.csv", "amyloid")
    adni_export.edit_table(
        "AMY.", lambda table: table.drop(columns=["TRACER", "INFERIORCEREBELLUM_SUVR"])
    )
    run_command(adni_export.directory).assert_error("AMY.csv", "amyloid")


@pytest.mark.parametrize("name", ["DXSUM", "PTDEMOG"])
def test_missing_table_is_named_in_the_error(adni_export, run_command, name):
    adni_export.find_file(name).unlink()
    run_command(adni_export.directory).assert_error(name)


def test_duplicate_rows_are_excluded_and_conflicting_rows_raise(adni_export, run_command):
    adni_export.edit_table("TAU", lambda table: pd.concat([table, table[:1]]))
    assert (
        run_command(adni_export.directory).read_table("excluded")["reason"] == "a repeated row"
    ).sum() == 1
    adni_export.edit_table(
        "TAU", lambda table: pd.concat([table, table[:1].assign(CTX_LH_INSULA_SUVR="1.999")])
    )
    run_command(adni_export.directory).assert_error("line 2 and", "one scan of sub-ADNI999S90001")


def test_adsl_diagnosis_and_age_are_dated_at_entry(
    read_study, small_cohort, rounded_people, berkeley_values
):
    scans = berkeley_values.assign(
        PTID=[f"999_S_9{row:04d}" for row in ROW], SCANDATE="2021-07-01", TRACER="FTP"
    )
    entry = np.where(ROW < 10, "2013-07-01", "2021-03-01")
    demographics = pd.DataFrame(
        {"SUBJID": 90_000 + ROW, "ENRLDT": entry, "DX": rounded_people["diagnosis"]}
    )
    demographics = demographics.assign(
        AGE=small_cohort.people["age"] - np.where(ROW < 10, 8, 1 / 3), SEX=rounded_people["sex"]
    )
    cohort = read_study({"tau": scans, "adsl": demographics}, columns={"rid": "SUBJID"})
    assert_fitted(cohort, small_cohort, ROW >= 10)
    np.testing.assert_allclose(cohort.table["age"], small_cohort.people["age"], atol=0.01)


def test_no_diagnosis_code_is_missing_and_file_name_implies_tracer(adni_export):
    def append_undiagnosed_visits(table):
        return pd.concat([table, table[:30].assign(DIAGNOSIS="10")])

    adni_export.edit_table("DXSUM", append_undiagnosed_visits)
    assert len(fe.select_cohort(fe.read_scans(adni_export.directory)).values) == len(
        adni_export.truth.people
    )
    adni_export.edit_table(
        "TAU", lambda table: table.query("TRACER == 'FTP'").drop(columns="TRACER")
    )
    assert fe.read_scans(adni_export.directory).tracers == []
    adni_export.find_file("TAU").rename(adni_export.directory / "UCBERKELEYAV1451_8mm.csv")
    assert fe.read_scans(adni_export.directory).tracers == ["FTP"]


@pytest.mark.parametrize("id_header", ["PTID", "RID"])
def test_adni_codes_are_not_applied_to_other_tables(read_study, wide_table, id_header):
    codes = wide_table["diagnosis"].map({"CN": 1, "Dementia": 2, "MCI": 3})
    table = wide_table.drop(columns="participant_id").assign(diagnosis=codes, EXAMDATE="2020-03-14")
    with pytest.raises(fe.InputError, match="control_label and patient_label"):
        read_study({"tau": table.assign(**{id_header: ROW + 1})})

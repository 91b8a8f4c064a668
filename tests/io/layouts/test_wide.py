import shlex

import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe
from fastebm_neuro.atlas import desikan
from tests.support.reading import FIRST_TEN, read_cohort


def create_cell_editor(column, text):
    return lambda table: table.assign(**{column: table[column].mask(table.index == 3, text)})


def test_renamed_region_columns_are_merged(wide_table, save_table):
    uptake = wide_table["ctx-lh-insula"]
    thalamus_columns = {
        "Left-Thalamus-Proper": uptake.where(FIRST_TEN),
        "Left-Thalamus": uptake.mask(FIRST_TEN),
        "Right-Thalamus": uptake,
    }
    actual = fe.read_scans(
        save_table(wide_table.assign(**thalamus_columns)), fe.Settings(subcortical="thalamus")
    ).values
    np.testing.assert_allclose(actual.filter(regex="Left-Thal").iloc[:, 0], uptake.astype(float))


def test_suggested_options_resolve_the_error(wide_table, save_table, run_command):
    values = wide_table.iloc[:, 4:].astype(float)
    z = ((values - values.mean()) / values.std()).add_suffix("_suvr")
    for table, count in [
        (wide_table.iloc[:, :4].join(z), 68),
        (wide_table.filter(regex="^(?!.*bankssts)"), 62),
    ]:
        advice = run_command(save_table(table)).stderr.split(" with ")[-1].removesuffix(".\n")
        assert (
            len(run_command(save_table(table), *shlex.split(advice)).read_table("regions")) == count
        )


def test_command_and_fit_give_equal_events(wide_table, save_table, run_command):
    regions = run_command(save_table(wide_table)).read_table("regions").set_index("name")
    model = fe.fit(
        wide_table[desikan.get_region_set("dk64")].astype(float),
        wide_table["diagnosis"] == "CN",
        wide_table[["age", "sex"]].astype({"age": float}),
        draws=50,
        resamples=25,
    )
    np.testing.assert_allclose(
        regions[model.events.columns], model.events.loc[regions.index].astype(float), rtol=1e-5
    )


def test_demographics_file_with_named_columns_gives_equal_ranks(
    wide_table, save_table, run_command
):
    expected = run_command(save_table(wide_table)).read_table("regions")
    people = wide_table.iloc[::-1, :4].set_axis(["Code", "Status", "Years", "Gender"], axis=1)
    people["Gender"] = people["Gender"].map({"M": 0, "F": 1})
    scans = wide_table.drop(columns=["diagnosis", "age", "sex"]).rename(
        columns={"ctx-lh-insula": "L_INS"}
    )
    options = [
        save_table(scans),
        "--demographics",
        save_table(people, "people.csv"),
        "--columns",
        "lh_insula=L_INS",
    ]
    run_command(*options).assert_error("people.csv has no id column", "--columns id=")
    options += ["id=code", "diagnosis=Status", "age=Years"]
    run_command(*options).assert_error("people.csv, line 2, column Gender", "--sex-codes")
    actual = run_command(*options, "--sex-codes", "0=M", "1=F").read_table("regions")
    pd.testing.assert_frame_equal(actual, expected)


def test_thickness_decreases_with_stage(wide_table, save_table, run_command, small_cohort):
    thickness = (3.2 - small_cohort.values / 2).rename(columns=lambda n: f"{n[4:]}-thickness")
    table = save_table(pd.concat([wide_table.iloc[:, :4], thickness], axis=1))
    run_command(table).assert_error("--measure thickness")
    scans = run_command(table, "--measure", "thickness").read_table("scans")
    assert scans["stage"].corr(small_cohort.people["time"].clip(0), method="spearman") > 0.8


def test_region_sets_and_covariates_follow_the_options(
    wide_table, save_table, run_command, tmp_path
):
    table = save_table(
        wide_table.assign(Site=np.resize(["north", "South", "south"], len(wide_table)))
    )
    (tmp_path / "few.txt").write_text("name\nlh_insula\nctx-rh-cuneus  # visual\n\n1006\n")
    for regions, region_count, covariates, terms in [
        ("dk68", 68, "age,site", {"age", "site: south - north"}),
        ("dkt62", 62, "none", set()),
        (tmp_path / "few.txt", 3, "age", {"age"}),
    ]:
        run = run_command(table, "--regions", regions, "--covariates", covariates)
        assert len(run.read_table("regions")) == region_count
        assert set(run.read_table("covariate_effects")["term"]) == terms


def test_incomplete_scans_are_excluded_and_missing_regions_are_allowed(
    wide_table, save_table, run_command
):
    wide_table.loc[0, "age"] = ""
    wide_table.loc[1, "sex"] = ""
    wide_table.loc[2, "diagnosis"] = ""
    wide_table.iloc[3, 4:] = ""
    wide_table.iloc[4, 5:9] = ""
    wide_table.iloc[5, 0] = ""
    reasons = (
        run_command(save_table(wide_table)).read_table("excluded").set_index("location")["reason"]
    )
    assert reasons.rename(lambda location: int(location.split()[-1]) - 2).to_dict() == {
        0: "no age",
        1: "no sex",
        2: "no diagnosis",
        3: "no regional values (not a scan)",
        5: "no participant id",
    }


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ({"session": "m6"}, {"session": "m12"}),
        ({"session": "bl"}, {"session": "m06"}),
        ({}, {"age": "99"}),
    ],
)
def test_first_undated_scan_is_fitted(wide_table, save_table, first, later):
    follow_up = wide_table[:10].assign(diagnosis="Dementia", **later)
    scans = read_cohort(save_table(pd.concat([follow_up, wide_table.assign(**first)]))).table
    assert scans.query("in_fit")["diagnosis"].tolist() == wide_table["diagnosis"].tolist()


def test_unknown_diagnosis_raises_until_labels_are_given(wide_table, save_table, run_command):
    wide_table.loc[7, "diagnosis"] = "pending"
    run_command(save_table(wide_table)).assert_error("line 9", "'pending'", "--patient-label")
    run_command(save_table(wide_table), "--control-label", "CN").assert_error("'pending'")
    excluded = run_command(save_table(wide_table), "--patient-label", "mci", "AD").read_table(
        "excluded"
    )
    assert excluded[["participant_id", "detail"]].to_numpy().tolist() == [["p007", "pending"]]
    coded = wide_table.assign(diagnosis=(wide_table["diagnosis"] != "CN").astype(int))
    run_command(save_table(coded)).assert_error("--control-label")
    scans = run_command(save_table(coded), "--control-label", "0").read_table("scans")
    assert scans["is_control"].tolist() == (wide_table["diagnosis"] == "CN").tolist()


@pytest.mark.parametrize(
    ("transform", "words"),
    [
        (
            create_cell_editor("ctx-lh-insula", "see notes"),
            ["line 5, column ctx-lh-insula", "not a number"],
        ),
        (
            create_cell_editor("ctx-lh-insula", "inf"),
            ["line 5, column ctx-lh-insula", "not finite"],
        ),
        (create_cell_editor("age", "old"), ["line 5, column age"]),
        (create_cell_editor("age", "840"), ["line 5, column age", "years"]),
        (lambda table: table.assign(**{"ctx-rh-cuneus": "1"}), ["ctx-rh-cuneus", "same value"]),
        (
            lambda table: table.rename(columns={"ctx-lh-insula": "ctx-lh-insla"}),
            ["mean ctx-lh-insla?"],
        ),
        (lambda table: table.assign(lh_insula="1.1"), ["two columns for ctx-lh-insula"]),
        (lambda table: table[table["diagnosis"] == "CN"], ["no patients"]),
        (lambda table: table[table["diagnosis"] != "CN"], ["no controls"]),
        (lambda table: table.drop(table.index[table["diagnosis"] == "CN"][4:]), ["4 controls"]),
        (
            lambda table: pd.concat([table, table[:1].assign(sex="F"), table[:1].assign(sex="M")]),
            ["one scan of p000"],
        ),
        (lambda table: table.drop(columns="age"), ["No age column", "--demographics"]),
        (lambda table: table.iloc[:, :4], ["no column for a region"]),
        (lambda table: table[:0], ["no rows"]),
    ],
)
def test_invalid_table_exits_without_output(wide_table, save_table, run_command, transform, words):
    run = run_command(save_table(transform(wide_table)))
    run.assert_error("table.csv", *words)
    assert not run.output_directory.exists()

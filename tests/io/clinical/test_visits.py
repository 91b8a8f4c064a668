"""Resolution of participants, sessions, times and ages for repeat scans."""

import logging

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastebm_neuro as fe
from fastebm_neuro.data.sessions import parse_session_days
from fastebm_neuro.data.visits import resolve_scan_times
from tests.support.reading import read_cohort

PERSON_COUNT = 20
PERSON = np.repeat(np.arange(PERSON_COUNT), 3)
VISIT = np.tile(np.arange(3), PERSON_COUNT)
MONTHS = np.array([0, 7, 30])[VISIT]
YEARS = MONTHS / 12
BASELINE_AGE = 60.13 + 1.1 * PERSON
AGE = BASELINE_AGE + YEARS
DAYS = (11 * PERSON + 365.25 * YEARS).round()
DATES = pd.Series(pd.Timestamp("2016-01-10") + pd.to_timedelta(DAYS, unit="D"))
IDS = pd.Series([f"P{person:02d}" for person in PERSON])
VISIT_NUMBERS = pd.Series(VISIT + 1).astype(str)
MONTH_NAMES = pd.Series([f"m{months:02d}" if months else "bl" for months in MONTHS])
IS_BASELINE = VISIT == 0
SEX = np.where(PERSON % 2, "F", "M")
DIAGNOSIS = np.where(PERSON < 12, "CN", "MCI")


@pytest.fixture
def regions(small_cohort):
    return small_cohort.values[: len(PERSON)].round(3).reset_index(drop=True)


@pytest.fixture
def visits(regions):
    """A row for each scan, with nothing that states its time."""
    return regions.assign(participant_id=IDS, visit=VISIT_NUMBERS, sex=SEX, diagnosis=DIAGNOSIS)


@pytest.fixture
def read_scan_table(save_table, tmp_path):
    def read_tables(tables, **options):
        for name, table in tables.items():
            save_table(table, f"study/{name}", sep="\t")
        return read_cohort(tmp_path / "study", **options).table

    return read_tables


def assert_resolved(table, age=AGE, tolerance=0.005):
    assert table["person"].nunique() == PERSON_COUNT
    assert table["in_fit"].tolist() == IS_BASELINE.tolist()
    assert table["sex"].tolist() == SEX.tolist()
    np.testing.assert_allclose(table["age"], age, atol=tolerance)
    intervals = table["time"] - table.groupby("person")["time"].transform("min")
    np.testing.assert_allclose(intervals, YEARS, atol=0.005)


CLOCKS = {
    "date": {"scan_date": DATES},
    "excel serial": {"scan_date": (DATES - pd.Timestamp("1899-12-30")).dt.days},
    "shifted date": {
        "scan_date": DATES.dt.strftime("%Y-%m-%d").str.replace("^20", "18", regex=True)
    },
    "years": {"years_since_baseline": YEARS},
    "months": {"Month_bl": MONTHS},
    "days": {"days_from_baseline": 365.25 * YEARS},
    "session name": {"visit": MONTH_NAMES},
}


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("layout", ["repeated", "first row", "other table", "age_bl"])
def test_baseline_age_is_advanced_by_any_clock(read_scan_table, visits, clock, layout):
    scans = visits.assign(**CLOCKS[clock])
    tables = {
        "repeated": {"tau.tsv": scans.assign(age=BASELINE_AGE)},
        "age_bl": {"tau.tsv": scans.assign(age_bl=BASELINE_AGE)},
        "first row": {
            "tau.tsv": scans.assign(
                age=np.where(IS_BASELINE, AGE, np.nan), sex=scans["sex"].where(IS_BASELINE)
            )
        },
        "other table": {
            "tau.tsv": scans,
            "people.tsv": pd.DataFrame({"id": IDS, "age": AGE})[IS_BASELINE],
        },
    }
    assert_resolved(read_scan_table(tables[layout]))


@pytest.mark.parametrize(
    "columns",
    [
        {"Years_bl": 4 + YEARS},
        {"Month_bl": 48 + MONTHS},
        {"EXAMDATE_bl": DATES.groupby(PERSON).transform("min") - pd.Timedelta(days=1461)},
        {"VISCODE": [f"m{48 + months}" for months in MONTHS]},
    ],
)
def test_adnimerge_age_holds_at_study_entry(read_scan_table, regions, columns):
    common = {"RID": 90_000 + PERSON, "EXAMDATE": DATES}
    merged = pd.DataFrame(common | columns).assign(AGE=BASELINE_AGE - 4, DX=DIAGNOSIS, PTGENDER=SEX)
    assert_resolved(read_scan_table({"tau.tsv": regions.assign(**common), "merge.tsv": merged}))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"age": np.floor(AGE)}, "rounded to whole"),
        ({"age": BASELINE_AGE}, "same age"),
        ({"age": BASELINE_AGE, "visit": "w" + VISIT_NUMBERS}, "same age"),
        ({"age": BASELINE_AGE, "date": "1925-01-01"}, "same age"),
        ({"age": BASELINE_AGE + 3 * VISIT, "date": DATES}, "different intervals"),
    ],
)
def test_unknown_interval_has_no_time_and_a_cause(read_scan_table, visits, columns, cause):
    table = read_scan_table({"tau.tsv": visits.assign(**columns)})

    assert table["in_fit"].tolist() == IS_BASELINE.tolist()
    assert table["time"].isna().all()
    assert table["time_error"].str.contains(cause).all()


def test_whole_year_ages_are_timed_by_session_names(read_scan_table, visits):
    table = read_scan_table({"tau.tsv": visits.assign(age=np.floor(AGE), visit=MONTH_NAMES)})
    assert_resolved(table, tolerance=1)


def test_constant_date_is_ignored_in_favour_of_ages(read_scan_table, visits):
    assert_resolved(read_scan_table({"tau.tsv": visits.assign(age=AGE, date="1925-01-01")}))


@pytest.mark.parametrize("epoch", ["1960-01-01", "1970-01-01"])
def test_day_count_of_unknown_epoch_raises(read_scan_table, visits, epoch):
    table = visits.assign(age=AGE, PET_date=(DATES - pd.Timestamp(epoch)).dt.days)
    with pytest.raises(fe.InputError, match="line 2, column PET_date.*SAS"):
        read_scan_table({"tau.tsv": table})
    assert_resolved(read_scan_table({"tau.tsv": table}, columns={"days": "PET_date"}))


def test_placeholder_date_raises_with_its_location(read_scan_table, visits):
    dates = DATES.mask(DATES.index == 4, pd.Timestamp("1900-01-01"))
    with pytest.raises(fe.InputError, match="line 6: the date 1900-01-01"):
        read_scan_table({"tau.tsv": visits.assign(age=AGE, date=dates)})


def test_same_day_rescan_is_a_later_scan(read_scan_table, visits):
    table = visits.assign(age=AGE, date=DATES)
    rescan = table[:1].assign(visit="9", **{"ctx-lh-insula": 1.234})
    cohort = read_scan_table({"tau.tsv": pd.concat([rescan, table])})

    assert cohort["usable"].all()
    assert cohort["in_fit"].tolist() == [False, *IS_BASELINE]


@pytest.mark.parametrize("uses_timepoint_ids", [False, True])
@pytest.mark.parametrize("separator", ["_MR", "tp"])
def test_freesurfer_longitudinal_ids_share_their_base(
    read_scan_table, regions, uses_timepoint_ids, separator
):
    timepoints = IDS + separator + VISIT_NUMBERS
    long_ids = timepoints + ".long." + IDS
    people = pd.DataFrame({"age": AGE, "sex": SEX, "diagnosis": DIAGNOSIS})
    people["id"] = timepoints if uses_timepoint_ids else long_ids
    assert_resolved(read_scan_table({"tau.tsv": regions.assign(id=long_ids), "people.tsv": people}))


def test_oasis_scan_ids_give_participant_and_study_day(read_scan_table, regions):
    people = pd.Series([f"OAS39{person:03d}" for person in PERSON])
    days = pd.Series(365.25 * YEARS).round().astype(int)
    scans = regions.assign(id=people + "_AV1451_d" + (days + 130).astype(str).str.zfill(4))
    clinical = pd.DataFrame({"age": AGE - 30 / 365.25, "sex": SEX, "diagnosis": DIAGNOSIS})
    clinical["id"] = people + "_UDSb4_d" + (days + 100).astype(str).str.zfill(4)
    table = read_scan_table({"tau.tsv": scans, "clinical.tsv": clinical})

    assert_resolved(table)
    assert set(table["diagnosis_days"]) == {30}


def test_ids_with_visit_suffixes_raise_until_id_is_named(read_scan_table, visits):
    table = visits.assign(participant_id=IDS + "_v" + VISIT_NUMBERS, age=AGE)
    with pytest.raises(fe.InputError, match="P00_v1, P00_v2.*'id': 'participant_id'"):
        read_scan_table({"tau.tsv": table})
    assert read_scan_table({"tau.tsv": table}, columns={"id": "participant_id"})["in_fit"].all()


def create_bids_tables(regions):
    participants = pd.DataFrame(
        {"participant_id": "sub-" + IDS, "age": AGE, "sex": SEX, "diagnosis": DIAGNOSIS}
    )
    tables = {"participants.tsv": participants[IS_BASELINE]}
    for (_, values), person, number in zip(regions.iterrows(), IDS, VISIT_NUMBERS, strict=True):
        stem = f"sub-{person}/ses-{number}/anat/sub-{person}_ses-{number}"
        tables[f"{stem}_seg-DK_desc-suvr_dseg.tsv"] = pd.DataFrame(
            {"name": values.index, "suvr": values.to_numpy()}
        )
    return tables, participants.assign(session_id="ses-" + VISIT_NUMBERS)


@pytest.mark.parametrize("layout", ["scans.tsv", "sessions.tsv", "participants.tsv"])
def test_bids_tables_time_the_scans(read_scan_table, regions, layout):
    tables, sessions = create_bids_tables(regions)
    if layout == "participants.tsv":
        tables["participants.tsv"] = sessions
    for person, rows in sessions.groupby("participant_id"):
        if layout == "sessions.tsv":
            table = rows[["session_id"]].assign(age_at_session=rows["age"])
            tables[f"{person}/{person}_sessions.tsv"] = table
        for row, session in rows["session_id"].items() if layout == "scans.tsv" else []:
            names = ["anat/x_T1w.nii", "pet/x_trc-PIB_pet.nii", "pet/x_trc-AV1451_pet.nii"]
            dates = [pd.Timestamp("2010-01-01")] * 2 + [DATES[row]]
            table = pd.DataFrame({"filename": names, "acq_time": dates})
            tables[f"{person}/{session}/{person}_{session}_scans.tsv"] = table
    assert_resolved(read_scan_table(tables))


def test_unused_age_column_is_named_in_the_warning(read_scan_table, visits, caplog):
    with caplog.at_level(logging.WARNING):
        read_scan_table({"tau.tsv": visits.assign(age=BASELINE_AGE, AgeWhenScanned=AGE)})
    assert "same age for 20 participants" in caplog.text
    assert "AgeWhenScanned is not used" in caplog.text


def test_changing_covariate_is_not_taken_from_another_visit(read_scan_table, visits):
    table = visits.assign(
        age=AGE,
        race=pd.Series(np.where(PERSON % 2, "A", "B")).where(IS_BASELINE),
        scanner=np.array(["A", "B", ""])[VISIT],
    )
    assert read_scan_table({"tau.tsv": table}, covariates="race")["usable"].all()
    assert read_scan_table({"tau.tsv": table}, covariates="scanner")["usable"].tolist() == list(
        VISIT < 2
    )


def test_session_names_state_days():
    names = pd.Series(["bl", "ses-M024", "d0130", "y2", "26weeks", "v2", "init", None])
    expected = [0, 730.5, 130, 730.5, 182, np.nan, np.nan, np.nan]
    np.testing.assert_allclose(parse_session_days(names), expected)


@given(st.permutations(range(len(PERSON))), st.sampled_from(["date", "stated_age", "session"]))
def test_intervals_do_not_depend_on_row_order(order, clock):
    clocks = {"date": DATES, "stated_age": AGE, "session": MONTH_NAMES}
    scans = pd.DataFrame({"person": IDS, "date": DATES.where(IDS == ""), "session": VISIT_NUMBERS})
    scans = scans.assign(days_since_baseline=np.nan, stated_age=np.nan, age=AGE)

    times = resolve_scan_times(scans.assign(**{clock: clocks[clock]}).iloc[order])

    np.testing.assert_allclose(times["time"].sort_index(), AGE, atol=0.005)


def test_repeat_scans_without_ids_raise(read_scan_table, visits):
    with pytest.raises(fe.InputError, match="no id column"):
        read_scan_table({"tau.tsv": visits.drop(columns="participant_id").assign(age=AGE)})
    with pytest.raises(fe.InputError, match="column participant_id is empty"):
        read_scan_table({"tau.tsv": visits.assign(participant_id="", age=AGE)})


@pytest.mark.parametrize(("first_level", "later_level"), [("A", "B"), (1.5, 3.0)])
def test_covariate_level_new_at_follow_up_does_not_bias_the_years(first_level, later_level, caplog):
    study = fe.simulate.follow_up_cohort((120, 100, 60), seed=2)
    person = study.people["person"]
    age = study.people["age"]
    is_moved = (age > age.groupby(person).transform("min")) & (study.people.index % 3 == 0)
    covariates = study.covariates.assign(magnet=np.where(is_moved, later_level, first_level))

    def fit_years(values, rows):
        arguments = (table[rows] for table in (values, study.is_control, covariates))
        return fe.fit_timeline(*arguments, person=person[rows], time=age[rows]).events["years"]

    years = fit_years(study.values.add(0.2 * is_moved, axis=0), person.notna())

    assert f"omits {is_moved.sum()} repeat scans whose magnet" in caplog.text
    pd.testing.assert_series_equal(years, fit_years(study.values, ~is_moved))

"""The outputs of one run on an invented cohort, whose participants differ in laterality."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fastebm_neuro as fe
from fastebm_neuro.atlas import desikan
from fastebm_neuro.estimators.person_tables import INCONSISTENT_FLAG, STALLED_FLAG
from tests.support.command import CommandResult

N_PEOPLE = 150
REGIONS = "entorhinal fusiform inferiortemporal precuneus insula cuneus superiorfrontal precentral"
NAMES = [f"ctx-{side}-{region}" for side in ("lh", "rh") for region in REGIONS.split()]
STALLED_ID = "p149"
TYPICAL_ID = "p148"


@pytest.fixture(scope="module")
def left_leads():
    """By participant: the years by which the left hemisphere is ahead, and the right behind."""
    leads = np.random.default_rng(0).normal(0, 1.5, N_PEOPLE)
    return pd.Series(leads, [f"p{index:03d}" for index in range(N_PEOPLE)])


@pytest.fixture(scope="module")
def run(left_leads, tmp_path_factory):
    rng = np.random.default_rng(1)
    is_control = np.arange(N_PEOPLE) < 50
    baseline = np.where(is_control, -50, rng.uniform(0, 18, N_PEOPLE))
    baseline[-2:] = 7
    pace = np.where(left_leads.index == STALLED_ID, 0, 1)
    event_years = np.tile(np.linspace(2, 14, 8), 2) - np.outer(left_leads, np.repeat([1, -1], 8))
    visits = []
    for years in (0, 3):
        trajectory = expit(((baseline + pace * years)[:, None] - event_years) / 2)
        values = pd.DataFrame(rng.normal(1.1 + trajectory, 0.03), left_leads.index, NAMES)
        diagnosis = np.where(is_control, "CN", "MCI")
        visits.append(values.assign(session=f"y{years}", age=70.5 + years, diagnosis=diagnosis))
    directory = tmp_path_factory.mktemp("laterality")
    input_path = directory / "scans.csv"
    pd.concat(visits).to_csv(input_path, index_label="participant_id")
    (directory / "regions.txt").write_text("\n".join(NAMES))
    options = {"regions": str(directory / "regions.txt"), "covariates": (), "no_figures": True}
    fe.run_group(input_path, directory / "out", fe.Settings(draws=50, resamples=25, **options))
    options = {"model": str(directory / "out/model.json"), "pages": True}
    for participant_id in (STALLED_ID, TYPICAL_ID):
        settings = fe.Settings(participant_label=participant_id, **options)
        fe.run_participants(input_path, directory / "out", settings)
    return CommandResult(0, "", "", directory / "out")


def read_page(run, name):
    return html.unescape((run.output_directory / name).read_text("utf-8"))


def test_first_pattern_and_its_scores_recover_laterality(run, left_leads):
    leads = run.read_table("patterns").set_index("name")["pattern_1"][NAMES]
    sign = np.sign(leads.iloc[0])
    assert np.sign(leads).tolist() == [sign] * 8 + [-sign] * 8
    scores = run.read_table("scans").groupby("participant_id")["pattern_1"].mean()
    assert sign * scores.corr(left_leads) > 0.8
    summary = re.search(r"Pattern 1\.</b>(.*)</li>", read_page(run, "report.html"))[1]
    get_title = desikan.load_region_atlas().get_title
    assert f"Earlier: {get_title(leads.idxmax()).lower()} ({leads.max():.1f})" in summary
    assert f"Later: {get_title(leads.idxmin()).lower()} ({-leads.min():.1f})" in summary


def test_refined_ranks_recover_the_order_and_are_reported(run):
    regions = run.read_table("regions").set_index("name").loc[NAMES]
    assert np.corrcoef(regions["refined_rank"], np.tile(np.arange(8), 2))[0, 1] > 0.95
    rank, low, high = regions.filter(like="refined_rank").iloc[0]
    assert f">{rank} ({low} to {high})<" in read_page(run, "report.html")


def test_merged_participant_jobs_match_the_group_level(run):
    events = run.read_table("event_probabilities")
    scans = run.read_table("scans")
    np.testing.assert_allclose(events[NAMES].sum(axis=1), scans["stage_mean"], atol=0.5)
    is_selected = scans["participant_id"].isin([STALLED_ID, TYPICAL_ID])
    np.testing.assert_allclose(
        run.read_table("participants/event_probabilities")[NAMES],
        events[NAMES][is_selected],
        atol=1e-3,
    )
    np.testing.assert_allclose(
        run.read_table("participants/stages")["pattern_1"],
        scans["pattern_1"][is_selected],
        atol=1e-3,
    )


def test_page_names_the_passed_events(run):
    events = run.read_table("event_probabilities").query("participant_id == @TYPICAL_ID")
    passed = [name for name in NAMES if events[name].iloc[-1] > 0.5]
    page = read_page(run, f"sub-{TYPICAL_ID}.html")
    titles = re.search(r'id="events".*: (.*)\.</p>', page)[1].split(", ")
    assert 0 < len(passed) < len(NAMES)
    assert set(titles) == {desikan.load_region_atlas().get_title(name).lower() for name in passed}
    assert "years at a typical pace" in page


def test_page_colors_distinguish_high_z_scores(run):
    regions = re.findall(
        r'fill="#(\w+)"[^>]*><title>[^<]*z = ([\d.]+)', read_page(run, f"sub-{TYPICAL_ID}.html")
    )
    colors = {float(z): list(bytes.fromhex(color)) for color, z in regions}
    highest = max(colors)
    lower = max(z for z in colors if z < 0.75 * highest)
    assert highest > 25 and lower > 10
    assert np.abs(np.subtract(colors[highest], colors[lower])).sum() > 60


@pytest.mark.parametrize(("participant_id", "axis"), [(TYPICAL_ID, "Years"), (STALLED_ID, "Stage")])
def test_scans_of_typical_amplitude_lie_on_the_typical_course(run, participant_id, axis):
    panel = re.search(
        r'(?s)aria-label="Mean of 16.*?</svg>', read_page(run, f"sub-{participant_id}.html")
    )[0]
    assert f">{axis}" in panel
    curve = np.array(re.findall(r"([\d.]+),([\d.]+)", panel.partition('"typical"')[2]), float)
    x, y = np.array(re.findall(r'cx="([\d.]+)" cy="([\d.]+)"', panel), float).T
    assert len(x) == 2 and np.ptp(curve[:, 1]) > 80
    np.testing.assert_allclose(y, np.interp(x, *curve.T), atol=6)  # of 98 pixels


def test_flagged_person_has_no_years_and_no_exact_count(run):
    flags = run.read_table("timeline/people").set_index("participant_id")["flag"]
    assert flags[STALLED_ID] in (STALLED_FLAG, INCONSISTENT_FLAG)
    page = read_page(run, f"sub-{STALLED_ID}.html")
    assert "No disease time in years" in page
    assert "from the first event" not in page
    assert "<td><5</td>" in read_page(run, "report.html")

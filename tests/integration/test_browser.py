"""The report and a participant's page in Chromium: on a desktop, on a phone and in print."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

import fastebm_neuro as fe
from fastebm_neuro.atlas import desikan
from fastebm_neuro.estimators.event_table import UNCERTAIN_ORDER_LABEL

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
SCRIPT_NAME = "<script>document.title='run'</script>"
LONG_NAME = "A_marker_whose_name_goes_on_without_any_space_at_which_to_break_it_anywhere"
QUICK_SETTINGS = {"draws": 50, "resamples": 25, "n_jobs": 1}
# JavaScript functions of a list of elements
GET_COLORED_REGIONS = """paths => paths.filter(p => /^rgb/.test(getComputedStyle(p).fill)
    && getComputedStyle(p).fill != 'rgb(230, 230, 230)').map(p => p.dataset.region)"""
GET_OVERFLOWING_TEXTS = """nodes => nodes.filter(node => node.scrollWidth > node.clientWidth + 1
    || node.getBoundingClientRect().right > document.documentElement.clientWidth + 1
    ).map(node => node.textContent.slice(0, 80))"""

pytestmark = [
    pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH"),
]


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """A run with two tracers, subtypes, years, groups and a marker that is not abnormal.

    It has pages named advanced, early and flagged, and no figures.
    """
    directory = tmp_path_factory.mktemp("pages")
    study = fe.simulate.follow_up_cohort(
        (90, 90, 70), subtypes=2, tracers={"FTP": 0.7, "MK6240": 0.3}, seed=2
    )
    table = study.people[["person", "visit", "age", "sex", "diagnosis", "tracer"]]
    table = table.join(study.values).rename(columns={"person": "participant_id"})
    markers = {SCRIPT_NAME: "ctx-lh-cuneus", "=1+1": "ctx-rh-cuneus"}
    table = table.assign(**{name: table[region] for name, region in markers.items()})
    table[LONG_NAME] = np.random.default_rng(0).normal(10, 1, len(table))
    table.to_csv(directory / "scans.csv", index=False)
    options = {"markers": [*markers, LONG_NAME], "subtypes": "2", "groups": "sex", "tracer": "all"}
    settings = fe.Settings(regions="dk64", **options, **QUICK_SETTINGS, no_figures=True)
    fe.run_group(directory / "scans.csv", directory / "out", settings)

    # The participants are chosen by the group run's stages. The advanced one has follow-up.
    scans = read_table(directory / "out", "scans").groupby("participant_id")
    last_scans = scans.last(skipna=False)[scans.size() > 1]
    advanced_id = last_scans.dropna(subset=["subtype", "years"]).query("stage < 55").stage.idxmax()
    early_id = scans.last(skipna=False).query("stage > 2").stage.idxmin()
    advanced, early = (table[table["participant_id"] == x] for x in (advanced_id, early_id))
    flagged = pd.concat([advanced[:1], early[-1:], advanced[:1]])
    flagged = flagged.assign(visit=[0, 1, 2], age=[70.31, 72.44, 74.92], sex="F")
    flagged[study.values.columns] *= np.array([[1.002], [1.002], [1.004]])  # copies are excluded
    flagged.iloc[-1, flagged.columns.get_loc("ctx-lh-precentral")] = 4
    pages = {"advanced": advanced, "early": early, "flagged": flagged}
    pd.concat(rows.assign(participant_id=name) for name, rows in pages.items()).to_csv(
        directory / "new.csv", index=False
    )
    settings = fe.Settings(model=str(directory / "out/model.json"), pages=True, tracer="all")
    fe.run_participants(directory / "new.csv", directory / "out", settings)
    return directory / "out"


def run_without_order(directory, numeric_table, patient_increase, **options):
    """Fit regions that all change together by up to `patient_increase`, and write one page."""
    rng = np.random.default_rng(0)
    table = numeric_table.copy()
    is_patient = (table["diagnosis"] != "CN").to_numpy()
    increase = is_patient * patient_increase * rng.uniform(0.25, 1, len(table))
    table.iloc[:, 4:] = rng.normal(1.1 + increase[:, None], 0.05, (len(table), 68))
    table.to_csv(directory / "scans.csv", index=False)
    fe.run_group(
        directory / "scans.csv", directory / "out", fe.Settings(**QUICK_SETTINGS, **options)
    )
    participant_id = table["participant_id"][is_patient].iloc[0]
    settings = fe.Settings(
        model=str(directory / "out/model.json"), pages=True, participant_label=participant_id
    )
    fe.run_participants(directory / "scans.csv", directory / "out", settings)
    return directory / "out"


@pytest.fixture(scope="module")
def normal_directory(tmp_path_factory, numeric_table):
    """A run in which no region is abnormal. It has two figures."""
    directory = tmp_path_factory.mktemp("normal")
    return run_without_order(directory, numeric_table, 0, figure_formats="png")


def read_table(directory, name):
    return pd.read_csv(directory / f"tables/{name}.tsv", sep="\t")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def open_page(browser, output_directory):
    """Open an output page. Afterwards, assert that it logged nothing and requested no URL."""
    console_messages = []
    requests = []

    def open_file(name="report.html", width=1100, directory=output_directory, **options):
        page = browser.new_page(viewport={"width": width, "height": 700}, **options)
        page.on("console", lambda message: console_messages.append(message.text))
        page.on("pageerror", lambda error: console_messages.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(next(directory.glob(name)).as_uri())
        return page

    yield open_file
    for context in browser.contexts:
        context.close()
    assert console_messages == []
    assert not [url for url in requests if not re.match(r"data:|file:.*\.html$", url)]


def assert_map_shows_stage(page, output_directory, stage, table_name="regions"):
    regions = read_table(output_directory, table_name)
    expected = regions.query("rank <= @stage and reached == 1")["name"].str.lstrip("'")
    assert set(page.eval_on_selector_all("[data-region]", GET_COLORED_REGIONS)) == set(expected)


def test_slider_colors_regions_up_to_stage_in_each_order(open_page, output_directory):
    page = open_page()
    for order, table_name in [("Whole cohort", "regions"), ("Subtype 2", "subtype-2/regions")]:
        page.select_option("#orderSelect", order)
        for stage in (0, 5, 60):
            page.fill("#stageSlider", str(stage))
            assert_map_shows_stage(page, output_directory, stage, table_name)
    page.locator("[data-region=ctx-rh-inferiorparietal]").last.hover()
    for subtype in (1, 2):
        page.select_option("#orderSelect", f"Subtype {subtype}")
        ranks = read_table(output_directory, f"subtype-{subtype}/regions").set_index("name")["rank"]
        assert f"rank {ranks['ctx-rh-inferiorparietal']} (" in page.inner_text("#region-label")


@pytest.mark.parametrize("has_javascript", [True, False])
def test_slider_matches_label_and_map_after_back_navigation(
    open_page, output_directory, has_javascript
):
    page = open_page(java_script_enabled=has_javascript)
    assert page.is_enabled("#stageSlider") == has_javascript
    if has_javascript:
        page.fill("#stageSlider", "40")
    page.goto(next(output_directory.glob("sub-*.html")).as_uri())
    page.go_back()
    stage = int(page.input_value("#stageSlider"))
    assert page.inner_text("#stageLabel").startswith(f"Stage {stage} of ")
    assert_map_shows_stage(page, output_directory, stage)


def test_names_are_escaped_and_tables_sort(open_page):
    page = open_page()
    assert "tau" in page.title() and page.locator("script").count() == 1
    assert {SCRIPT_NAME, "=1+1"} < set(page.locator("#order tbody th").all_inner_texts())
    for is_descending in (False, True):
        page.press("#order th:has-text('Mean')", "Enter")
        *means, missing = page.locator("#order td[data-heading=Mean]").all_inner_texts()
        assert list(map(float, means)) == sorted(map(float, means), reverse=is_descending)
        assert missing == "\N{EN DASH}"
    assert len({len(mean.partition(".")[2]) for mean in means}) == 1
    page.click("#order th:has-text('Event')")
    assert page.locator("#order tbody th").last.inner_text() == f"{LONG_NAME} (not abnormal)"
    assert page.locator("nav a").all_inner_texts() == page.locator("h2").all_inner_texts()
    headings = page.locator("thead th").all_inner_texts()
    assert "95% CI" in headings
    assert not [text for text in headings if "_" in text or "95% from" in text]
    page.emulate_media(media="print")
    text = page.inner_text("body").replace(LONG_NAME, "")
    assert not re.findall(r"\w+_\w+|--\w+|\breached\b", text)
    assert not re.search(r"[a-z]\.[A-Z]", text)


def test_first_screen_has_main_findings(open_page, output_directory):
    page = open_page()
    labels = page.locator("#summary p > b")
    assert labels.all_inner_texts() == [
        "Order.",
        "Time.",
        "Pooling.",
        "Groups.",
        "Subtypes.",
        "Prognosis.",
    ]
    assert labels.last.bounding_box()["y"] < 680
    span = read_table(output_directory, "timeline/events")["years"].max()
    assert f"followed the first by {span:.1f} years" in page.inner_text("#summary")
    cohort = read_table(output_directory, "cohort").set_index("measure")
    follow_up_count = cohort["All"]["With follow-up"].split()[0]
    assert f"Among the {follow_up_count} participants" in page.inner_text("#validation")


def test_report_without_abnormal_region_works_as_single_file(open_page, normal_directory, tmp_path):
    shutil.copy(normal_directory / "report.html", tmp_path)
    page = open_page(width=390, directory=tmp_path)
    assert "No progression was found" in page.inner_text("#summary")
    assert not page.locator("#controls, #order, [data-region]").count()
    assert page.eval_on_selector_all("body, img", GET_OVERFLOWING_TEXTS) == []
    targets = page.eval_on_selector_all("a", "links => links.map(a => a.getAttribute('href'))")
    for target in targets:
        assert target.startswith("data:") or page.locator(target).count() == 1
    with page.expect_download() as download:
        page.click("a[download='stages.jpg']")
    png_path = normal_directory / "figures/stages.png"
    with Image.open(download.value.path()) as jpeg, Image.open(png_path) as png:
        assert np.abs(np.asarray(jpeg) - np.asarray(png.reduce(2), float)).mean() < 3  # of 255
    text = open_page("sub-*.html", directory=normal_directory).inner_text("body")
    assert "No feature was abnormal" in text and "typical course" not in text


def test_undetermined_order_is_not_presented_as_sequence(open_page, numeric_table, tmp_path):
    directory = run_without_order(tmp_path, numeric_table, 0.4, no_figures=True)
    page = open_page(directory=directory)
    for section in ("#summary", "#spread"):
        assert UNCERTAIN_ORDER_LABEL in page.locator(f"{section} .warning").first.inner_text()
    assert "earliest" not in page.inner_text("#summary")
    page.fill("#stageSlider", "20")
    assert_map_shows_stage(page, directory, 20)
    page = open_page("sub-*.html", directory=directory)
    assert "did not determine the order" in page.inner_text("body")


@pytest.mark.parametrize("name", ["report.html", "sub-advanced.html"])
def test_no_element_overflows_horizontally(open_page, name):
    page = open_page(name)
    # The last two are A4 and Letter, minus the margins.
    for media, width in [("screen", 390), ("print", 680), ("print", 702)]:
        page.set_viewport_size({"width": width, "height": 700})
        page.emulate_media(media=media)
        assert page.locator("td:visible").count() > 200 and not page.locator("details").count()
        selector = "body, div:has(> table), table, th, td, .course svg"
        assert page.eval_on_selector_all(selector, GET_OVERFLOWING_TEXTS) == []
        scrolls = page.eval_on_selector_all(
            ".scrollable", "nodes => nodes.filter(n => n.scrollHeight > n.clientHeight + 1).length"
        )
        assert page.locator(".scroll-hint:visible").count() == scrolls
        assert bool(scrolls) == (media == "screen")


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_long_table_prints_every_row_with_repeated_headings(open_page, paper, tmp_path):
    page = open_page("sub-advanced.html")
    page.pdf(path=tmp_path / "page.pdf", format=paper)
    page_texts = [pdf_page.extract_text() for pdf_page in PdfReader(tmp_path / "page.pdf").pages]
    row_counts = [len(re.findall(r"\(\d+\.\d+ to \d+\.\d+\)", text)) for text in page_texts]
    assert sum(row_counts) == 67 and max(row_counts) < 67
    assert ["Rank in" in text for text in page_texts] == [count > 0 for count in row_counts]


def test_tapped_region_label_is_within_phone_viewport(open_page):
    page = open_page(width=390, has_touch=True)
    page.locator("[data-region=ctx-rh-inferiorparietal]").last.tap()
    assert re.match(r"Right inferior parietal: rank \d+ \(95% CI", page.inner_text("#region-label"))
    assert 0 <= page.locator("#region-label").bounding_box()["y"] < 650


def read_page_scans(output_directory, participant_id):
    scans = read_table(output_directory, "participants/stages")
    return scans[scans["participant_id"] == participant_id]


def test_advanced_page_shows_stage_subtype_and_years(open_page, output_directory):
    page = open_page("sub-advanced.html")
    scans = read_page_scans(output_directory, "advanced")
    last_scan = scans.iloc[-1]
    text = page.inner_text("body")
    interval = f"{last_scan.stage_low:.0f} to {last_scan.stage_high:.0f}"
    assert f"Stage {last_scan.stage:.0f} of 66 (95% credible interval {interval})" in text
    assert f"most probable subtype is {last_scan.subtype:.0f}" in text
    assert f"{last_scan.years:+.1f} years" in text and "years at a typical pace" in text
    assert "research use only" in text
    assert not re.search(r"[a-z]\.[A-Z]", text)
    assert page.locator("#course circle").count() == 4 * len(scans)
    name, _, _, z = page.locator("#values tbody tr").first.inner_text().split("\t")[:4]
    assert f"{name}: z = {float(z):.1f}" in page.locator("#regions title").all_text_contents()


def test_early_page_names_abnormal_regions(open_page, output_directory):
    page = open_page("sub-early.html", width=390)
    stage = read_page_scans(output_directory, "early")["stage"].iloc[-1]
    assert 0 < stage < 12 and f"Stage {stage:.0f} of 66" in page.inner_text("#stage")
    probabilities = read_table(output_directory, "participants/event_probabilities")
    probabilities = probabilities.query("participant_id == 'early'").filter(like="ctx-").iloc[-1]
    names = probabilities.index[probabilities > 0.5]
    expected = {desikan.load_region_atlas().get_title(name).lower() for name in names}
    listed = page.inner_text("#events").lower().partition("): ")[2].removesuffix(".").split(", ")
    assert set(listed) == expected


def test_flagged_page_has_no_years_and_plots_by_stage(open_page):
    page = open_page("sub-flagged.html")
    warnings = " ".join(page.locator(".warning").all_inner_texts())
    assert "was not staged" in warnings and "Inconsistent scans" in warnings
    assert not page.locator("#years").count()
    assert page.locator("#course circle").count() == 4 * 2
    assert page.locator("#course text:text-is('Stage')").count() == 4

"""Outputs for cohorts with normal regions, outlier scans or an uncertain order."""

import re

import nibabel
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text

import fastebm_neuro as fe
from fastebm_neuro.atlas import desikan
from fastebm_neuro.estimators.event_table import NOT_REACHED_LABEL, UNCERTAIN_ORDER_LABEL
from fastebm_neuro.plotting import brain
from fastebm_neuro.plotting.animation import create_spread_frames
from tests.support.simulated import (
    QUICK_FIT_OPTIONS,
    fit_cohort_quickly,
    simulate_preclinical_cohort,
)


@pytest.fixture(scope="module")
def preclinical_cohort():
    return simulate_preclinical_cohort()


def build_input_table(cohort, values):
    return cohort.people[["diagnosis", "age", "sex"]].join(values).reset_index(names="id")


@pytest.mark.parametrize(
    "corrupt",
    [lambda values: values * 1000, lambda values: values + 2.5 * (np.arange(64) % 9 == 0)],
    ids=["wrong units", "focal artefact"],
)
def test_outlier_scans_do_not_change_fit(tau_cohort, corrupt):
    is_unaffected = np.isinf(tau_cohort.people["time"])
    outliers = [
        *tau_cohort.values.index[is_unaffected & tau_cohort.is_control][:3],
        *tau_cohort.values.index[is_unaffected & ~tau_cohort.is_control][:2],
    ]
    values = tau_cohort.values.copy()
    values.loc[outliers] = corrupt(values.loc[outliers])
    model = fit_cohort_quickly(tau_cohort, values)
    expected = fe.fit(
        values.drop(outliers),
        tau_cohort.is_control.drop(outliers),
        tau_cohort.covariates.drop(outliers),
        **QUICK_FIT_OPTIONS,
    )
    assert set(model.left_out) == set(outliers)
    assert model.data["controls"] == 649
    pd.testing.assert_frame_equal(model.events, expected.events)
    pd.testing.assert_frame_equal(model.scans.drop(outliers), expected.scans)
    assert (model.scans["flag"][outliers] == "fits no stage").all()
    assert fe.validation.stage_meaning(model, tau_cohort.people["diagnosis"]).yes
    assert not len(fit_cohort_quickly(tau_cohort, values, as_published=True).left_out)


def test_command_reports_outlier_scans(preclinical_cohort, save_table, run_command):
    values = preclinical_cohort.values.copy()
    values.iloc[[5, 9], :6] += 1.2
    run = run_command(save_table(build_input_table(preclinical_cohort, values)))
    exclusions = run.read_table("excluded")[["participant_id", "reason"]]
    assert exclusions.to_numpy().tolist() == [["5", "fits no stage"], ["9", "fits no stage"]]
    scans = run.read_table("scans")
    assert scans["flag"].notna().equals(scans["in_fit"] == 0)
    assert run.read_table("flow").iloc[-1, 1] == 748
    methods_text = (run.output_directory / "logs/CITATION.md").read_text("utf-8")
    assert "giving 748 participants" in methods_text
    assert "2 (fits no stage)" in methods_text


@pytest.mark.parametrize("options", [[], ["--as-published"]])
def test_outputs_omit_normal_regions(
    preclinical_cohort, save_table, run_command, select_figures, options
):
    select_figures("cumulative", "rank_map", "uncertainty_map")
    table = build_input_table(preclinical_cohort, preclinical_cohort.values)
    run = run_command(save_table(table), *options)
    directory = run.output_directory
    fe.redraw(directory, figure_formats="svg", n_jobs=1)
    normal_regions = run.read_table("regions").set_index("name").query("reached == 0")
    for hemisphere, regions in normal_regions.groupby("hemisphere"):
        vertex_mask = np.isin(desikan.load_vertex_ids(hemisphere), regions["id"])
        for path in directory.rglob(f"*hemi-{hemisphere}*.gii"):
            assert not nibabel.load(path).agg_data()[vertex_mask].any()
        annotation_path = directory / f"figures/{hemisphere.lower()}h.rank.annot"
        assert not nibabel.freesurfer.read_annot(annotation_path)[0][vertex_mask].any()
    lookup_tables = "".join(path.read_text() for path in directory.rglob("*dseg.tsv"))
    report = (directory / "report.html").read_text("utf-8")
    summaries = run.stdout + report.split('id="cohort"')[0]
    for name in normal_regions.index:
        assert name not in lookup_tables
        assert set(re.findall(f'data-region="{name}" fill="(.*?)"', report)) == {""}
        assert desikan.load_region_atlas().get_title(name).lower() not in summaries.lower()
    cumulative_svg = (directory / "figures/cumulative.svg").read_text("utf-8")
    assert NOT_REACHED_LABEL in cumulative_svg
    assert ("as published" in cumulative_svg) == bool(options)
    assert ("Unlike in the published" in report) != bool(options)


def test_maps_draw_normal_regions_grey_and_count_only_abnormal_ones(preclinical_cohort):
    events = fit_cohort_quickly(preclinical_cohort).events
    animation, draw_frame, frame_cutoffs = create_spread_frames(events)
    draw_frame(frame_cutoffs[-1])
    cumulative = fe.plot_cumulative(events)
    figures = [animation, cumulative, fe.plot_rank_map(events), fe.plot_uncertainty_map(events)]
    for figure in figures:
        for panel in figure.findobj(brain.RegionCollection):
            colors = pd.Series(map(to_hex, panel.get_facecolor()), list(panel.view.outlines))
            colors = colors[colors.index.isin(events.index)]
            assert ((colors == brain.NOT_REACHED_COLOR) == ~events["reached"][colors.index]).all()
    labels = [text.get_text() for text in cumulative.texts if "≤" in text.get_text()]
    cutoffs = sorted({min(cutoff, events["reached"].sum()) for cutoff in (4, 8, 16, 32, 48, 64)})
    assert labels == [f"Rank ≤ {cutoff}\n{cutoff} regions" for cutoff in cutoffs]
    tied = fe.plot_cumulative(events.assign(rank=events["rank"].replace([5, 6], 4)), [4])
    assert "Rank ≤ 4\n6, with ties" in [text.get_text() for text in tied.texts]


def test_uncertain_order_is_flagged_in_every_output(small_cohort, save_table, run_command):
    # All regions increase together, so there is no true order.
    rng = np.random.default_rng(0)
    increase = (~small_cohort.is_control * rng.uniform(0.1, 0.4, 120)).to_numpy()[:, None]
    suvr = rng.normal(1.1 + increase, 0.05, small_cohort.values.shape)
    values = pd.DataFrame(suvr, *small_cohort.values.axes)
    run = run_command(save_table(build_input_table(small_cohort, values)))
    directory = run.output_directory
    fe.redraw(directory, figure_formats="svg", n_jobs=1)
    report = (directory / "report.html").read_text("utf-8")
    assert UNCERTAIN_ORDER_LABEL in run.stdout
    assert "First" not in run.stdout
    assert "The earliest" not in report
    assert report.split("<h2>Summary</h2>")[1].split("</p>")[0].count(UNCERTAIN_ORDER_LABEL) == 1
    assert "did not determine the order" in (directory / "logs/CITATION.md").read_text("utf-8")
    has_label = {
        path.stem: UNCERTAIN_ORDER_LABEL in path.read_text("utf-8")
        for path in directory.rglob("*.svg")
    }
    assert len(has_label) == 9
    assert {name for name in has_label if not has_label[name]} == {"stages", "flow", "positivity"}
    model = fit_cohort_quickly(small_cohort, values)
    animation = create_spread_frames(model.events)[0]
    for figure in [animation, fe.plot_trajectories(model.trajectories())]:
        assert UNCERTAIN_ORDER_LABEL in [text.get_text() for text in figure.findobj(Text)]

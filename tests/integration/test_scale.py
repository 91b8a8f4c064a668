"""Many scans, many features, and the limits."""

import nibabel
import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe
from fastebm_neuro.atlas import desikan
from fastebm_neuro.models.fastebm import fit as fastebm_fit
from fastebm_neuro.plotting.export import render_image
from tests.support import oracle


def test_mean_ranks_match_the_reference_implementation():
    cohort = fe.simulate.sigmoid_cohort(300, 20, 0.6)
    expected = oracle.fit(cohort.values.to_numpy(), cohort.is_control.to_numpy(), 1000)
    model = fe.fit(cohort.values, cohort.is_control, tolerance=None, as_published=True)
    np.testing.assert_allclose(model.events["rank_mean"], expected, atol=0.35)


def test_landmarks_agree_with_the_exact_chain_and_are_recorded(
    tau_cohort, tau_model, monkeypatch, save_table, run_command
):
    monkeypatch.setattr(fastebm_fit, "MAX_EXACT_SCANS", 600)
    monkeypatch.setattr(fastebm_fit, "N_LANDMARKS", 500)
    table = tau_cohort.people[["diagnosis", "age", "sex"]].join(tau_cohort.values)
    result = run_command(save_table(table))
    ranks = result.read_table("regions").set_index("name")["rank"]
    assert ranks.corr(tau_model.events["rank"], method="kendall") > 0.9
    assert "landmarks" not in tau_model.diagnostics
    landmark_count = fe.load(result.output_directory / "model.json").diagnostics["landmarks"]
    assert 500 <= landmark_count < 520
    methods_text = (result.output_directory / "logs/CITATION.md").read_text()
    assert f"{landmark_count} landmark" in methods_text


@pytest.mark.parametrize(
    ("shape", "method"),
    [
        ((200_001, 2), "fastebm"),
        ((20, 50_001), "fastebm"),
        ((20_000, 20_000), "fastebm"),
        ((20, 301), "mallows"),
    ],
)
def test_input_above_the_size_limits_is_refused(shape, method):
    with pytest.raises(fe.InputError, match="limits of 200,000 scans"):
        fe.fit(np.broadcast_to(0.0, shape), np.arange(shape[0]) % 2, method=method)


@pytest.fixture(scope="module")
def vertex_cohort():
    return fe.simulate.vertex_cohort((60, 70, 50), seed=1)


def test_vertex_order_recovers_a_known_gradient(vertex_cohort, run_command, tmp_path):
    input_directory = tmp_path / "surfaces"
    fe.simulate.write_surface_files(input_directory, vertex_cohort)
    run_command(input_directory).assert_error("--regions vertices")
    result = run_command(input_directory, "--regions", "vertices")

    vertices = result.read_table("vertices").set_index("name")
    assert len(vertices) == sum((desikan.load_vertex_ids(side) > 0).sum() for side in "LR")
    assert vertex_cohort.misordered(vertices["rank"]) < 0.1
    assert "model of 200 vertices" in (result.output_directory / "logs/CITATION.md").read_text()

    median_ranks = vertices.groupby("region")["rank"].median()
    regions = result.read_table("regions").set_index("name")
    assert regions["rank_median"].to_dict() == median_ranks.to_dict()
    median_onsets = vertex_cohort.onset.groupby(vertices["region"]).median()
    assert median_ranks.corr(median_onsets, method="spearman") > 0.97

    right_map = nibabel.load(next(result.output_directory.rglob("*hemi-R*rank*.gii"))).agg_data()
    right_vertices = vertices.query("hemisphere == 'R'")
    expected_labels = right_vertices["rank"] * right_vertices["reached"]
    assert (right_map[right_vertices["vertex"]] == expected_labels).all()
    assert (right_map > 0).sum() == right_vertices["reached"].sum()

    stages = result.read_table("scans")["stage"]
    model_path = result.output_directory / "model.json"
    options = ["--model", model_path, "--participant-label", "0003", "0007"]
    staging = run_command(input_directory, *options, level="participant", output=tmp_path / "new")
    assert staging.read_table("participants/stages")["stage"].tolist() == stages[[3, 7]].tolist()
    true_times = vertex_cohort.people["time"]
    assert stages[true_times > 0].corr(true_times, method="spearman") > 0.9


@pytest.mark.parametrize("region", ["ctx-lh-precuneus", "ctx-rh-middletemporal"])
def test_vertex_map_overlaps_the_map_of_its_region(region):
    def find_red_pixels(is_selected):
        figure = fe.plot_regions(is_selected.astype(float), colormap="Reds", flat=True)
        image = np.asarray(render_image(figure)).astype(int)[:-60]  # without the colour bar
        return image[..., 0] - image[..., 1] > 60

    vertex_mask = find_red_pixels(desikan.load_vertex_atlas().parcels["region"] == region)
    region_mask = find_red_pixels(desikan.load_cortex().index.to_series() == region)
    assert (vertex_mask & region_mask).sum() / (vertex_mask | region_mask).sum() > 0.8


def test_mgh_files_are_read_and_invalid_ones_are_reported(vertex_cohort, tmp_path):
    settings = fe.Settings(regions="vertices", covariates=())
    atlas = desikan.load_vertex_atlas()
    (tmp_path / "people.csv").write_text("id,diagnosis\ns0,CN\ns1,AD\ns2,AD\n")
    for row, hemispheres in enumerate(["LR", "LR", "L"]):
        (tmp_path / f"s{row}/surf").mkdir(parents=True)
        for side in hemispheres:
            data = atlas.project_to_vertices(vertex_cohort.values.iloc[row], side)
            volume = np.nan_to_num(data, nan=9).astype("f4")[:, None, None]
            image = nibabel.MGHImage(volume, np.eye(4))
            image.to_filename(tmp_path / f"s{row}/surf/{side.lower()}h.suvr.fsaverage5.mgz")
    scans = fe.read_scans(tmp_path, settings)
    pd.testing.assert_frame_equal(
        scans.values[:2], vertex_cohort.values[:2], check_column_type=False
    )
    assert scans.info["error_reason"][2] == "no file for the right hemisphere"
    path = tmp_path / "s0/surf/rh.suvr.fsaverage5.mgz"
    nibabel.MGHImage(np.ones((100, 1, 1), "f4"), np.eye(4)).to_filename(path)
    with pytest.raises(fe.InputError, match="100 values, not 10,242"):
        fe.read_scans(tmp_path, settings)
    path.write_text("cut")
    with pytest.raises(fe.InputError, match="Cannot read .*rh.suvr"):
        fe.read_scans(tmp_path, settings)

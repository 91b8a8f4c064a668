"""Epicentres and the test of a connectome, on invented cohorts."""

import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe
from fastebm_neuro.atlas import desikan
from fastebm_neuro.atlas.centroids import compute_centroids

CONNECTOME = fe.simulate.draw_connectome(seed=1)


def simulate_spread(**options):
    return fe.simulate.network_cohort(
        (120, 100, 60), epicentre="precuneus", connectome=CONNECTOME, **options
    )


@pytest.fixture(scope="module")
def cohort():
    return simulate_spread()


@pytest.fixture(scope="module")
def model(cohort):
    return fe.fit(cohort.values, cohort.is_control, cohort.covariates, resamples=0)


@pytest.fixture(scope="module")
def burden(cohort):
    return -cohort.onset


def test_true_connectome_and_epicentre_are_recovered(model):
    connectomes = {"other": fe.simulate.draw_connectome(seed=2), "true": CONNECTOME}
    spread = fe.fit_spread(model, connectomes, n_nulls=99)
    assert spread.epicentres.index[0] == "ctx-precuneus"
    assert spread.epicentres["probability"].sum() == pytest.approx(1)
    assert spread.p_value == pytest.approx(2 / 100)
    networks = spread.networks
    assert networks.loc["other", "p_value"] > 0.05
    assert networks.loc["true", "best_probability"] > 0.95
    assert networks["held_out_r_squared"].idxmax() == "true"
    best_dynamics = spread.dynamics.iloc[spread.dynamics["held_out_r_squared"].argmax()]
    assert (best_dynamics.name, best_dynamics["dynamics"]) == ("true", "Fisher-KPP")
    assert spread.people["epicentre_1"].str.endswith("precuneus").mean() > 0.9
    assert list(spread.people.index) == list(model.scans.index[model.scans["stage"] > 0])


def test_saved_early_model_censors_unreached_regions(tmp_path):
    cohort = simulate_spread(latest=0.55)
    fe.fit(cohort.values, cohort.is_control, resamples=0).save(tmp_path / "model.json")
    model = fe.load(tmp_path / "model.json")
    spread = fe.fit_spread(model, CONNECTOME, n_nulls=39)
    censored = spread.regions[spread.regions["observed"].isna()]
    assert len(censored) > 5
    assert set(censored.index) == set(model.events.index[~model.events["reached"]])
    assert (censored["residual"] == 0).any()
    assert spread.epicentres.index[0].endswith("precuneus")
    assert len(fe.plot_predicted_timing(spread).axes[-1].collections[-1].get_offsets()) == len(
        censored
    )


def test_person_epicentres_follow_the_atypical_variant():
    study = fe.simulate.follow_up_cohort((150, 200, 100), heterogeneous=True, staying=0, seed=1)
    spread = fe.fit_spread(fe.fit(study.values, study.is_control, study.covariates, resamples=0))
    lobes = spread.people["epicentre_1"].map(desikan.load_regions()["lobe"])
    is_midcourse = study.passed.sum(axis=1) < 56
    variants = study.people["variant"].where(is_midcourse)[lobes.index]
    assert (lobes[variants == "visual"] == "occipital").mean() > 0.5
    assert (lobes[variants == "typical"] == "temporal").mean() > 0.85
    assert np.isnan(spread.p_value)


def test_one_sided_deep_epicentre_is_found_by_distance():
    centroids = compute_centroids(desikan.load_region_atlas())
    distances = np.linalg.norm(centroids - centroids.loc["Left-Amygdala"], axis=1)
    assert (
        fe.fit_spread(pd.Series(-distances, centroids.index)).epicentres.index[0] == "Left-Amygdala"
    )


def test_smooth_maps_rarely_follow_the_connectome(burden):
    points = compute_centroids(desikan.load_region_atlas()).loc[burden.index].abs().to_numpy()
    kernel = np.exp(-np.linalg.norm(points[:, None] - points, axis=2) / 40)
    maps = np.random.default_rng(0).multivariate_normal(np.zeros(len(points)), kernel, 8)
    spreads = [fe.fit_spread(pd.Series(x, burden.index), CONNECTOME, n_nulls=39) for x in maps]
    assert sum(spread.p_value <= 0.05 for spread in spreads) <= 1


def test_bilateral_features_give_only_bilateral_epicentres(burden):
    bilateral = fe.average_hemispheres(burden.to_frame().T).iloc[0]
    spread = fe.fit_spread(bilateral, CONNECTOME, n_nulls=20)
    assert spread.epicentres.index[0] == "ctx-precuneus"
    assert set(spread.epicentres.index) == set(bilateral.index)


def test_spelling_order_scale_and_triangle_change_nothing(burden, tmp_path):
    expected = fe.fit_spread(burden, CONNECTOME, n_nulls=20)
    names = np.random.default_rng(0).permutation(CONNECTOME.index)
    upper = 50 * CONNECTOME.loc[names, names].where(np.triu(np.ones(CONNECTOME.shape, bool)))
    upper.columns = [f"{name[4].upper()}_{name[7:]}" for name in names]
    upper.to_csv(tmp_path / "upper.csv", sep=";", decimal=",", index=False)
    spread = fe.fit_spread(burden[::-1], fe.read_connectome(tmp_path / "upper.csv"), n_nulls=20)
    pd.testing.assert_frame_equal(spread.networks, expected.networks, atol=1e-4)


def test_negative_weights_and_isolated_regions_are_reported(burden, caplog):
    connectome = CONNECTOME.copy()
    connectome["ctx-lh-insula"] = connectome.loc["ctx-lh-insula"] = -0.2
    spread = fe.fit_spread(burden, connectome, n_nulls=20)
    assert "63 negative weights" in caplog.text
    assert "connects ctx-lh-insula to no other region" in caplog.text
    assert set(burden.index) - set(spread.regions.index) == {"ctx-lh-insula"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CONNECTOME.to_csv(header=False, index=False), "line 1: expected a header that names"),
        (CONNECTOME[1:].to_csv(), "67 rows and 68 columns of weights. It must be square"),
        (
            CONNECTOME.iloc[1:, 1:].to_csv(),
            "no column for 1 of the fitted regions: ctx-lh-bankssts",
        ),
        (pd.DataFrame(np.eye(9)).add_prefix("V").to_csv(), "No column names a region"),
        (CONNECTOME.replace(0, np.nan).to_csv(), "Give a finite number, which is 0 for no"),
        ((0 * CONNECTOME).to_csv(), "No two regions have a positive weight"),
    ],
    ids=["headerless", "not square", "missing", "unnamed", "blank", "zero"],
)
def test_command_refuses_invalid_connectome(
    text, message, numeric_table, save_table, run_command, tmp_path
):
    (tmp_path / "links.csv").write_text(text)
    result = run_command(save_table(numeric_table), "--connectome", tmp_path / "links.csv")
    assert result.exit_code
    assert "links.csv" in result.stderr
    assert message in result.stderr


def test_too_few_regions_and_wrong_arguments_are_refused(burden):
    with pytest.raises(fe.InputError, match="needs 8 reached regions"):
        fe.fit_spread(burden[:5])
    with pytest.raises(fe.InputError, match="not to vertices, composites or markers"):
        fe.fit_spread(pd.Series({"abeta": 1.0, "ptau": 2.0}))
    with pytest.raises(fe.InputError, match="Expected a DataFrame"):
        fe.fit_spread(burden, CONNECTOME.to_numpy())

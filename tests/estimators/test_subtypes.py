"""`fit_subtypes` against simulated subtypes."""

import re
from dataclasses import replace

import nibabel
import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe
from fastebm_neuro.atlas import desikan
from fastebm_neuro.estimators.event_table import find_distinctive_features
from fastebm_neuro.models.ebm.clustering import find_clusters

FAST_OPTIONS = {"draws": 200, "resamples": 25, "n_jobs": 1}


@pytest.fixture(scope="module")
def two_subtype_cohort():
    return fe.simulate.tau_cohort((400, 400, 200), subtypes=2, separation=1.5, seed=1)


def match_true_subtypes(model, cohort):
    """Map each fitted subtype to the true subtype with the closest order."""
    errors = {
        label: [replace(cohort, onset=onset).misordered(rank) for _, onset in cohort.onsets.items()]
        for label, rank in model.ranks.items()
    }
    assert max(map(min, errors.values())) < 0.08
    return {label: np.argmin(subtype_errors) for label, subtype_errors in errors.items()}


@pytest.mark.parametrize("method", ["fastebm", "dirichlet"])
def test_two_subtypes_are_recovered_and_saved(two_subtype_cohort, method, tmp_path):
    arguments = (
        two_subtype_cohort.values[:700],
        two_subtype_cohort.is_control[:700],
        two_subtype_cohort.covariates[:700],
    )
    model = fe.fit_subtypes(*arguments, method=method, **FAST_OPTIONS)
    labels = match_true_subtypes(model, two_subtype_cohort)
    assert list(labels) == [1, 2] and set(labels.values()) == {0, 1}
    assert model.scans["subtype"].value_counts()[[1, 2]].is_monotonic_decreasing
    assert model.scans["subtype"][model.scans["affected_probability"] < 0.5].isna().all()

    model.save(tmp_path / "model.json")
    loaded = fe.load(tmp_path / "model.json")
    assert loaded.ranks.equals(model.ranks)
    stages = loaded.stage(two_subtype_cohort.values, two_subtype_cohort.covariates)
    assert stages["subtype"][:700].equals(model.scans["subtype"])
    held_out = two_subtype_cohort.people[700:].query("0.35 < time < 0.7")
    assert (stages["subtype"][held_out.index].map(labels) == held_out["subtype"]).mean() > 0.85


def test_dirichlet_chains_are_independent_of_n_jobs():
    rng = np.random.default_rng(0)
    log_ratios = rng.normal(0, 3, (60, 6))
    starts = list(rng.integers(2, size=(4, 60)))
    serial, parallel = (
        find_clusters(log_ratios, starts, 50, np.random.default_rng(1), n_jobs) for n_jobs in (1, 2)
    )
    np.testing.assert_array_equal(parallel.probability, serial.probability)


def test_amplitude_variation_gives_one_subtype():
    cohort = fe.simulate.tau_cohort((300, 200, 100), curve="ramp", seed=2)
    model = fe.fit_subtypes(cohort.values, cohort.is_control, cohort.covariates, **FAST_OPTIONS)
    assert list(model.ranks) == [1] and model.counts["subtypes"].max() > 1


def test_unequal_subtypes_are_recovered_from_few_features():
    features = 12
    sizes = [330, 120, 60, 90]
    rng = np.random.default_rng(3)
    subtype = np.repeat(np.arange(len(sizes)), sizes)
    onsets = np.array([rng.permutation(features) for _ in sizes])
    time = rng.uniform(-features / 2, features, len(subtype))
    values = pd.DataFrame(
        4 * (time[:, None] > onsets[subtype]) + rng.normal(size=(len(time), features))
    )
    model = fe.fit_subtypes(values, time < -1, **FAST_OPTIONS)
    agreement = np.corrcoef(model.ranks.T, onsets)[: len(sizes), -len(sizes) :]
    assert model.ranks.shape[1] == len(sizes) and (agreement.max(0) > 0.9).all()


def test_four_subtypes_and_their_distinctive_features_are_recovered():
    cohort = fe.simulate.tau_cohort(subtypes=4, seed=2)
    model = fe.fit_subtypes(
        cohort.values, cohort.is_control, cohort.covariates, **FAST_OPTIONS | {"resamples": 100}
    )
    labels = match_true_subtypes(model, cohort)
    assert sorted(labels.values()) == [0, 1, 2, 3]
    truths = {
        label: replace(cohort, onset=cohort.onsets[true_label])
        for label, true_label in labels.items()
    }
    assert (
        np.mean(
            [truths[label].compute_coverage(events) for label, events in model.subtypes.items()]
        )
        > 0.9
    )
    posterior = next(label for label, true_label in labels.items() if true_label == 1)
    earlier = find_distinctive_features(model.subtypes, posterior)["earlier"]
    assert set(desikan.load_regions()["lobe"][earlier[:6]]) == {"occipital"}
    texts = [text.get_text() for text in fe.plot_subtypes(model).texts]
    assert sum(text.startswith("Subtype ") for text in texts) == 4


def test_unsupported_subtypes_are_returned_with_warning(caplog):
    cohort = fe.simulate.tau_cohort(seed=5003)
    arguments = cohort.values, cohort.is_control, cohort.covariates
    assert list(fe.fit_subtypes(*arguments, subtypes=2, **FAST_OPTIONS).ranks) == [1, 2]
    assert "Held-out people support only 1 of the 2 subtypes" in caplog.text


def test_empty_subtypes_are_dropped_with_warning(caplog, monkeypatch):
    """Two features switch in one order, so a second order has no members."""
    # The default gives so small a cohort 16 draws and 8 starts for each number of subtypes.
    monkeypatch.setattr("fastebm_neuro.models.progression.em.MAX_DRAWS", 4)
    rng = np.random.default_rng(0)
    stage = np.repeat([0, 1, 2], [150, 100, 100])
    values = 8 * (stage[:, None] > [0, 1]) + rng.normal(size=(350, 2))
    model = fe.fit_subtypes(values, np.arange(350) < 120, subtypes=4, **FAST_OPTIONS)
    assert (model.build_summary()["people"] > 0).all()
    assert f"4 subtypes were requested, and the data hold {len(model.subtypes)}" in caplog.text


def test_invalid_subtype_requests_raise_input_error(small_cohort):
    with pytest.raises(fe.InputError, match="infers the number"):
        fe.fit_subtypes(
            small_cohort.values, small_cohort.is_control, method="dirichlet", subtypes=2
        )
    with pytest.raises(fe.InputError, match="are affected"):
        fe.fit_subtypes(small_cohort.values[:60], small_cohort.is_control[:60], **FAST_OPTIONS)


def test_command_outputs_share_subtype_labels(
    two_subtype_cohort, save_table, run_command, tmp_path
):
    table = save_table(
        two_subtype_cohort.people[["diagnosis", "age", "sex"]]
        .join(two_subtype_cohort.values)
        .reset_index(names="id")
    )
    run = run_command(table, "--subtypes", "2", "--method", "refined")
    model = fe.load(run.output_directory / "model.json")
    scans = run.read_table("scans")
    assert run.read_table("subtypes")["people"].tolist() == scans["subtype"].value_counts().tolist()
    assert f"No subtype was assigned to {scans['subtype'].isna().sum():,} " in run.stdout
    report = (run.output_directory / "report.html").read_text("utf-8")
    for label in (1, 2):
        ranks = run.read_table(f"subtype-{label}/regions").set_index("name")["rank"]
        assert ranks.to_dict() == model.ranks[label].to_dict()
        image = nibabel.load(next(run.output_directory.rglob(f"*hemi-L*subtype{label}rank*.gii")))
        assert set(image.agg_data()[desikan.load_vertex_ids("L") == 1005]) == {
            ranks["ctx-lh-cuneus"]
        }
        first_region = desikan.load_region_atlas().get_title(ranks.index[0])
        assert re.search(f"<li>Subtype {label}[^<]*{first_region}", report, re.I)
    options = "--model", run.output_directory / "model.json", "--no-scan-files"
    staging_run = run_command(table, *options, level="participant", output=tmp_path / "staged")
    assert staging_run.read_table("participants/stages")["subtype"].equals(scans["subtype"])

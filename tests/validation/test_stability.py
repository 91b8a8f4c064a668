"""Analyses that refit the model."""

from functools import partial

import numpy as np
import pytest

import fastebm_neuro as fe
from fastebm_neuro import validation


@pytest.fixture(scope="module")
def unordered_model():
    """Patients differ from controls, but all features change together."""
    is_control = np.arange(300) < 150
    values = np.random.default_rng(0).normal(0.5 * ~is_control[:, None], 1, (300, 20))
    return fe.fit(values, is_control, draws=50)


@pytest.mark.parametrize(
    "analysis",
    [partial(validation.bootstrap, bootstraps=8), validation.held_out, validation.sensitivity],
    ids=["bootstrap", "held_out", "sensitivity"],
)
def test_refits_agree_only_if_an_order_exists(analysis, well_ordered_model, unordered_model):
    assert analysis(well_ordered_model, n_jobs=1).yes
    assert not analysis(unordered_model, n_jobs=1).yes


def test_bootstrap_is_independent_of_workers(well_ordered_model):
    from distributed import LocalCluster

    from fastebm_neuro.utils.parallel import use_dask_cluster

    expected = validation.bootstrap(well_ordered_model, 8, n_jobs=1).table
    assert validation.bootstrap(well_ordered_model, 8, n_jobs=2).table.equals(expected)
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster:
        with use_dask_cluster(cluster.scheduler_address):
            assert validation.bootstrap(well_ordered_model, 8).table.equals(expected)
        assert cluster.scheduler.n_tasks > 0


def test_leave_site_out_detects_influential_site(well_ordered_model):
    sites = np.resize(list("abc"), len(well_ordered_model.scans))
    assert validation.leave_site_out(well_ordered_model, sites, n_jobs=1).yes
    sites[well_ordered_model.scans["stage"].between(1, 63)] = "z"
    answer = validation.leave_site_out(well_ordered_model, sites, n_jobs=1)
    assert not answer.yes
    assert answer.table.index[0] == "z"

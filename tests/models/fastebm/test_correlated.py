"""Merging of correlated features."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

import fastebm_neuro as fe
from fastebm_neuro.models.fastebm.correlated import merge_correlated_features

IS_CONTROL = np.arange(200) < 100


@given(st.integers(0, 999), st.booleans())
def test_groups_match_enumeration_of_tree_cuts(seed, has_missing):
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(200, 3))[:, rng.integers(3, size=12)] * rng.choice([-1, 1], 12)
    z = factors + rng.normal(size=(200, 12)) * rng.uniform(0.2, 1, 12)
    if has_missing:
        z[rng.random(z.shape) < 0.2] = np.nan
    correlations = pd.DataFrame(z).corr().abs().to_numpy()
    tree = linkage(squareform(1 - correlations, checks=False), "average")
    accepted = set()
    for height in tree[tree[:, 2] <= 0.4, 2]:
        labels = fcluster(tree, height, "distance")
        for label in set(labels):
            members = np.flatnonzero(labels == label)
            pairs = squareform(correlations[np.ix_(members, members)], checks=False)
            if len(pairs) and np.tanh(np.arctanh(pairs).mean()) > 0.8:
                accepted.add(frozenset(members))
    expected = {group for group in accepted if not any(group < other for other in accepted)}
    merged, groups = merge_correlated_features(z, IS_CONTROL, 0.8)
    assert {frozenset(group.members) for group in groups} == expected
    assert merged.shape[1] == 12 - sum(len(group) - 1 for group in expected)


def test_component_is_first_singular_vector():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(200, 1)) * [1, -5, 2] + rng.normal(0, 0.3, (200, 3))
    vector = np.linalg.svd((z - z.mean(0)) / z.std(0), full_matrices=False)[0][:, 0]
    expected = (vector - vector[IS_CONTROL].mean()) / vector[IS_CONTROL].std(ddof=1)
    merged, _ = merge_correlated_features(z, IS_CONTROL, 0.8)
    np.testing.assert_allclose(np.abs(merged[:, 0]), np.abs(expected), atol=1e-4)


def test_group_of_duplicates_excludes_unrelated_features():
    z = np.random.default_rng(0).normal(size=(200, 3))[:, [0] * 9 + [1, 2]]
    z[:150, 9] = np.nan
    z[150:, 10] = np.nan
    _, groups = merge_correlated_features(z, IS_CONTROL, 0.8)
    assert [group.members.tolist() for group in groups] == [list(range(9))]


@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_command_ranks_every_original_feature(save_table, run_command, missing_fraction):
    cohort = fe.simulate.with_correlated_copies(fe.simulate.sigmoid_cohort(500, 30, 0.3))
    values = cohort.values.assign(marker01_twin=cohort.values["marker01"])
    values = values.mask(np.random.default_rng(0).random(values.shape) < missing_fraction)
    path = save_table(values.assign(diagnosis=cohort.people["diagnosis"]))
    run = run_command(path, "--markers", "marker*", "--covariates", "none", "--merge-correlated")
    ranks = run.read_table("regions").set_index("name")["rank"]
    assert len(ranks) == 61
    assert cohort.misordered(ranks) < 0.05
    groups = run.read_table("feature_groups")
    assert "marker01_twin" in groups["name"].tolist()
    parent_names = groups["name"].str[:8]
    assert (parent_names.groupby(groups["group"]).nunique() == 1).all()

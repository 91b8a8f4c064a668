"""Partial pooling of site effects."""

import numpy as np
import pandas as pd

import fastebm_neuro as fe


def test_small_and_unseen_sites_get_mean_site_effect():
    site = np.repeat([1, 2, 3, 1], [20, 60, 2, 30])
    values = np.random.default_rng(0).normal(0, 0.1, (112, 2)) + np.array([0, 1, 5, 9])[site, None]
    model = fe.fit(values, np.arange(112) < 82, pd.DataFrame({"site": site}), as_published=True)
    assert model.adjustment.terms == ["site: 2 - 1", "site: 3"]
    design = model.adjustment.covariates[0].encode_values(pd.Series([1, 2, 3, 77]))[0]
    assert design.T.tolist() == [[0, 1, 0.75, 0.75], [0, 0, 1, 0]]

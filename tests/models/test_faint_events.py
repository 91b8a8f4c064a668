"""Rank intervals of features that may be too faint to detect."""

from dataclasses import replace

import numpy as np
import pytest

from fastebm_neuro.models.faint_events import MAX_PANEL_FEATURES, allow_faint_events
from fastebm_neuro.models.feature_selection import select_abnormal_features
from fastebm_neuro.models.ordering_result import OrderingResult
from fastebm_neuro.models.rank_samples import RankSamples

N_RESAMPLES = 4000


def build_arguments(effect, n_selected=4):
    """Return a certain order of the selected features, and one more with the mean `effect`."""
    is_control = np.arange(4000) < 2000
    z = np.where(is_control[:, None], 0, [3.0] * n_selected + [effect])
    z += np.resize([1, -1], (4000, 1))
    is_selected = np.arange(n_selected + 1) < n_selected
    selection = select_abnormal_features(z, is_control, np.ones((4000, 1)), np.ones(z.shape[1]))
    ranks = RankSamples.from_positions(np.tile(np.arange(n_selected), (N_RESAMPLES, 1)))
    result = OrderingResult(np.zeros(4000), np.linspace(0, 1, n_selected), ranks, ranks, {})
    return result.expand_features(is_selected), replace(selection, preset_selection=is_selected)


@pytest.mark.parametrize(("effect", "inserted_share"), [(0, 0), (0.15, 0.25), (0.4, 0.5)])
def test_unselected_feature_takes_uniform_rank_in_a_share_of_resamples(effect, inserted_share):
    result, selection = build_arguments(effect)
    widened = allow_faint_events(result, selection, seed=0)
    ranks = widened.resampled_ranks.min_ranks
    expected = inserted_share / 5 + (1 - inserted_share) * (np.arange(1, 6) == 5)
    shares = np.bincount(ranks[:, -1], minlength=6)[1:] / N_RESAMPLES
    np.testing.assert_allclose(shares, expected, atol=0.02)
    assert (np.sort(ranks) == np.arange(1, 6)).all()
    assert (np.diff(ranks[:, :-1]) > 0).all()
    assert widened.ranks is result.ranks


def test_large_feature_set_and_result_without_resamples_are_unchanged():
    result, selection = build_arguments(0.4, n_selected=MAX_PANEL_FEATURES)
    assert allow_faint_events(result, selection, seed=0) is result
    result, selection = build_arguments(0.4)
    result = replace(result, resampled_ranks=None)
    assert allow_faint_events(result, selection, seed=0) is result

"""First-passage draws."""

import numpy as np
import pytest

from fastebm_neuro.models.fastebm import uncertainty
from fastebm_neuro.models.fastebm.changepoints import ChangePointScanner


def test_packed_argsort_matches_numpy():
    # Adding 0 turns -0.0 into 0.0, which the packed keys would order differently.
    scores = np.random.default_rng(0).normal(size=(4, 300)).round(2).astype(np.float32) + 0
    assert (uncertainty._argsort_rows(scores) == np.argsort(scores, kind="stable")).all()


def test_score_sd_matches_worked_example():
    # Five scans give a window of 3, and spacings of 0.4 and 0.9.
    scores = np.array([1, 0.4, 0.3, 0.1, 0])
    score_sd = uncertainty.compute_score_sd(scores, np.array([1, 4, 4, 4, 16.0]))
    np.testing.assert_allclose(score_sd, 0.65 * np.array([0.5, 1, 1, 1, 2]))


@pytest.mark.parametrize("tolerance", [0.02, 0.25])
def test_sampling_stops_after_two_stable_batches(tolerance):
    scanner = ChangePointScanner(np.random.default_rng(0).normal(size=(50, 9)), np.arange(50))

    def sample_ranks(tolerance):
        scores = np.linspace(0, 1, 50)
        return uncertainty.sample_first_passage_ranks(
            scanner, scores, np.full(50, 0.05), 5010, tolerance, np.random.default_rng(1)
        )

    all_samples, has_converged = sample_ranks(None)
    assert len(all_samples) == 5010
    assert not has_converged

    midranks = (all_samples.min_ranks + all_samples.max_ranks) / 2
    batch_size = 25
    batch_ends = range(batch_size, 5001, batch_size)
    running_means = np.array([midranks[:stop].mean(0) for stop in batch_ends])
    is_stable = np.abs(np.diff(running_means, axis=0)).max(1) <= tolerance
    samples, has_converged = sample_ranks(tolerance)
    assert has_converged
    # is_stable[i] compares the means after i + 1 and i + 2 batches, so a pair ends at batch i + 3.
    first_stable_pair = np.argmax(is_stable[:-1] & is_stable[1:])
    assert len(samples) == batch_size * (first_stable_pair + 3)

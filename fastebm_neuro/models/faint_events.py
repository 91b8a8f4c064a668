"""Widen rank intervals for features that may be too faint to detect, rather than late."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from fastebm_neuro.models.feature_selection import FeatureSelection
from fastebm_neuro.models.ordering_result import OrderingResult
from fastebm_neuro.models.rank_samples import RankSamples

# Larger sets are regions of one measure, whose events are alike in size.
MAX_PANEL_FEATURES = 24
FAINT_EFFECT = 0.15  # the patients' mean z-score
PRIOR_PROBABILITY = 0.5  # that an undetected effect of that size is not a late one


def allow_faint_events(
    result: OrderingResult, selection: FeatureSelection, seed: int
) -> OrderingResult:
    """Give an unselected feature a random rank in as many resamples as its effect may be faint."""
    is_selected = selection.is_selected
    samples = result.resampled_ranks
    if samples is None or is_selected.all() or len(is_selected) > MAX_PANEL_FEATURES:
        return result
    patients = selection.z[~selection.is_control]
    counts = [(~np.isnan(z)).sum(axis=0) for z in (patients, selection.z[selection.is_control])]
    standard_error = np.sqrt(1 / counts[0] + 1 / counts[1])
    z_score = (np.nanmean(patients, axis=0) - FAINT_EFFECT) / standard_error
    rng = np.random.default_rng([seed, 4])
    shape = samples.min_ranks.shape
    is_inserted = ~is_selected & (rng.random(shape) < PRIOR_PROBABILITY * ndtr(z_score))
    # Doubled ranks leave an odd position between any two.
    positions = 2 * rng.integers(is_selected.sum() + 1, size=shape) + 1
    doubled = samples.min_ranks + samples.max_ranks
    ranks = RankSamples.from_positions(np.where(is_inserted, positions, doubled))
    return replace(result, resampled_ranks=ranks)

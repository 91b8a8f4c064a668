"""Fit FastEBM: score the scans with a Markov chain, then order the features by change point."""

from dataclasses import dataclass, field, replace

import numpy as np

from fastebm_neuro.models.control_model import remove_shared_noise
from fastebm_neuro.models.fastebm.changepoints import ChangePointScanner
from fastebm_neuro.models.fastebm.correlated import merge_correlated_features
from fastebm_neuro.models.fastebm.markov import (
    build_chain,
    compute_passage_variances,
    compute_template_distances,
    compute_template_row,
    extend_to_new_scans,
)
from fastebm_neuro.models.fastebm.uncertainty import (
    bootstrap_ranks,
    compute_score_sd,
    rank_change_points,
    sample_first_passage_ranks,
)
from fastebm_neuro.models.feature_selection import FeatureSelection
from fastebm_neuro.models.options import FitOptions
from fastebm_neuro.models.ordering_result import Diagnostics, FeatureGroup, OrderingResult
from fastebm_neuro.models.resampling import get_evenly_spaced_indices

MIN_NODES = 15  # with fewer distinct scans, duplicates remain separate nodes
MIN_TEMPLATE_LANDMARKS = 15
MAX_TEMPLATE_SCANS = 300  # unaffected controls in the chain
MAX_EXACT_SCANS = 6000  # above this, the chain holds landmarks only
N_LANDMARKS = 1500


@dataclass(frozen=True)
class _ScanScores:
    scores: np.ndarray  # (n_scans,) disease progression scores, from 0 to 1
    passage_variances: np.ndarray  # (n_scans,)
    diagnostics: Diagnostics
    merged_groups: list[FeatureGroup] = field(default_factory=list)


def fit_fastebm(
    selection: FeatureSelection, options: FitOptions, rng: np.random.Generator | None = None
) -> OrderingResult:
    """Order the selected features, or all features if `options.as_published`.

    Unless `options.as_published`, scans that are indistinguishable from controls get a score of 0,
    since their scores would reflect noise alone. `rng` defaults to one seeded by `options.seed`.
    """
    z = selection.z
    is_ordered = selection.is_selected | options.as_published
    is_scored = np.ones(len(z), bool) if options.as_published else selection.is_affected
    n_scored = int(is_scored.sum())
    scored = _score_scans(selection, is_scored, options)
    rows_by_score = np.lexsort([-scored.scores, ~is_scored])
    descending_scores = scored.scores[rows_by_score]
    scanner = ChangePointScanner(z if is_ordered.all() else z[:, is_ordered], rows_by_score)
    scan_order = np.arange(n_scored, dtype=np.uint32)[None]
    draw_rng, resample_rng = (rng or np.random.default_rng(options.seed)).spawn(2)

    diagnostics = scored.diagnostics | Diagnostics(draws=0, converged=None)
    if options.draws:
        scores = descending_scores[:n_scored]
        score_sd = compute_score_sd(scores, scored.passage_variances[rows_by_score[:n_scored]])
        ranks, has_converged = sample_first_passage_ranks(
            scanner, scores, score_sd, options.draws, options.tolerance, draw_rng
        )
        diagnostics["draws"] = len(ranks)
        if options.tolerance is not None:
            diagnostics["converged"] = has_converged
    else:
        ranks = rank_change_points(scanner, scan_order)
    if not options.as_published:
        diagnostics["unaffected"] = len(z) - n_scored
    resampled_ranks = None
    if options.resamples:
        resampled_ranks = bootstrap_ranks(scanner, n_scored, options.resamples, resample_rng)
    split_indices = (scanner.find_splits(scan_order)[0] - 1) / 2
    positions = np.interp(split_indices, np.arange(len(z)), descending_scores)
    return OrderingResult(
        scored.scores, positions, ranks, resampled_ranks, diagnostics, scored.merged_groups
    )


def _score_scans(
    selection: FeatureSelection, is_scored: np.ndarray, options: FitOptions
) -> _ScanScores:
    """Choose the chain's scans and features, and score the scans in `is_scored`. Others get 0."""
    z = selection.z
    is_template = selection.is_control
    in_chain = np.ones(len(z), bool)
    if not options.as_published:
        normal_rows = np.flatnonzero(selection.is_normal)
        template_rows = normal_rows[get_evenly_spaced_indices(len(normal_rows), MAX_TEMPLATE_SCANS)]
        in_chain = is_scored.copy()
        in_chain[template_rows] = True
        is_template = ~is_scored[in_chain]
        z = remove_shared_noise(z[in_chain], is_template, selection.is_selected)
    merged_groups: list[FeatureGroup] = []
    if options.merge_correlated and z.shape[1] > 1:
        z, merged_groups = merge_correlated_features(z, is_template, options.correlation)
    chain_scores = _compute_chain_scores(z, is_template, options)
    scores, variances = np.zeros((2, len(in_chain)))
    scores[in_chain] = chain_scores.scores
    variances[in_chain] = chain_scores.passage_variances
    return replace(
        chain_scores,
        scores=scores * is_scored,
        passage_variances=variances,
        merged_groups=merged_groups,
    )


def _compute_chain_scores(
    z: np.ndarray, is_template: np.ndarray, options: FitOptions
) -> _ScanScores:
    """Score each row of float32 `z` (n_scans, n_features) by its distance from the template.

    The chain's matrices are n x n, so a large cohort is represented by evenly spaced landmarks.
    """
    node_rows, node_index = _merge_duplicate_rows(z, is_template)
    n_nodes = len(node_rows)
    n_landmarks = n_nodes if n_nodes <= MAX_EXACT_SCANS else N_LANDMARKS
    is_landmark = np.zeros(n_nodes, bool)
    is_landmark[get_evenly_spaced_indices(n_nodes, n_landmarks)] = True
    is_landmark[np.flatnonzero(is_template[node_rows])[:MIN_TEMPLATE_LANDMARKS]] = True
    landmark_rows = node_rows[is_landmark]
    landmark_z = z if len(landmark_rows) == len(z) else z[landmark_rows]

    chain = build_chain(landmark_z, options.neighbors)
    template_row = compute_template_row(chain, is_template[landmark_rows], options.template)
    distances, variances = np.empty((2, n_nodes))
    distances[is_landmark] = compute_template_distances(chain, template_row)
    variances[is_landmark] = compute_passage_variances(chain)
    diagnostics = Diagnostics(neighbors=chain.neighbors, mixing_time=chain.mixing_time)
    if not is_landmark.all():
        distances[~is_landmark], variances[~is_landmark] = extend_to_new_scans(
            chain, template_row, landmark_z, z[node_rows[~is_landmark]]
        )
        diagnostics["landmarks"] = len(landmark_z)
    scores = (distances - distances.min()) / (np.ptp(distances) or 1)
    return _ScanScores(scores[node_index], variances[node_index], diagnostics)


def _merge_duplicate_rows(z: np.ndarray, is_template: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Map consecutive identical rows, as a bootstrap produces, to one node of the graph.

    Returns each node's first row, shape (n_nodes,), and each row's node, shape (n_scans,).
    """
    bits = z.view(np.int32)  # so that NaN equals NaN
    candidates = 1 + np.flatnonzero(
        (bits[1:, 0] == bits[:-1, 0]) & (is_template[1:] == is_template[:-1])
    )
    is_first = np.ones(len(z), bool)
    is_first[candidates] = (bits[candidates] != bits[candidates - 1]).any(1)
    if is_first.sum() < MIN_NODES:
        is_first[:] = True
    return np.flatnonzero(is_first), is_first.cumsum() - 1

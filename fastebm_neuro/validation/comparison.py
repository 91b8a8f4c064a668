"""Agreement between the event orders of two runs."""

from pathlib import Path

import numpy as np
import pandas as pd
import scipy
from scipy.special import ndtr

from fastebm_neuro.data.titles import format_feature_list
from fastebm_neuro.estimators.model import Model, load
from fastebm_neuro.exceptions import InputError, format_truncated_list
from fastebm_neuro.models.constants import Z_CRITICAL_95
from fastebm_neuro.models.resampling import get_evenly_spaced_indices
from fastebm_neuro.validation.answer import SIGNIFICANCE_LEVEL, Answer, AnswerKind
from fastebm_neuro.validation.inputs import check_has_order
from fastebm_neuro.validation.metrics import compute_order_agreement

EQUIVALENCE_TAU = 0.9  # the whole interval must exceed this: at most 1 pair in 20 is discordant
N_DRAWS = 200
MAX_PAIRWISE_FEATURES = 1000  # more are subsampled


def load_run_model(run: Model | str | Path) -> Model:
    """Return the model of `run`, which is a model, a model file or an output directory."""
    if isinstance(run, Model):
        return run
    return load(Path(run, "model.json") if Path(run).is_dir() else run)


def compare(first: Model | str | Path, second: Model | str | Path) -> Answer:
    """Compare the orders of two runs, such as with and without partial-volume correction.

    Parameters
    ----------
    first, second
        Models, model files or output directories.

    Returns
    -------
    Answer
        Yes only if no feature differs and the interval of Kendall's tau lies above 0.9. Its table
        has each shared feature's rank in both runs, `intervals_disjoint`, and the `q_value` of
        its `shift`.
    """
    first_model = load_run_model(first)
    second_model = load_run_model(second)
    check_has_order(first_model)
    check_has_order(second_model)
    shared = first_model.events.index.intersection(second_model.events.index, sort=False)
    if len(shared) < 2:
        raise InputError(
            f"The runs must share at least 2 features, but share {len(shared)}. The second has "
            f"{format_truncated_list(second_model.events.index, 3)}."
        )
    first_events = first_model.events.loc[shared]
    second_events = second_model.events.loc[shared]
    table = pd.DataFrame(
        {"rank": first_events["rank"].rank(), "other_rank": second_events["rank"].rank()}
    )
    shifts = table["shift"] = table["other_rank"] - table["rank"]
    # Ranks are recomputed over the shared features, so intervals are used as margins about them.
    first_below, first_above = _compute_margins(first_events)
    second_below, second_above = _compute_margins(second_events)
    upward_margin = first_above + second_below
    table["intervals_disjoint"] = (shifts > upward_margin) | (-shifts > first_below + second_above)
    tau = compute_order_agreement(first_model.events["rank"], second_model.events["rank"])["tau"]
    tau_text = f"Over {len(shared):,} shared features, Kendall's tau was {tau:.2f}"

    is_testable = first_events["reached"] & second_events["reached"] & upward_margin.notna()
    is_testable = is_testable.to_numpy(bool)
    if is_testable.sum() < 2:
        yes = False
        text = (
            "The comparison of the two orders was inconclusive, for lack of rank intervals of "
            f"features that were abnormal in both. {tau_text}."
        )
    else:
        ranks = np.array(
            [events["rank"][is_testable].rank() for events in (first_events, second_events)]
        )
        widths = np.array([first_below + first_above, second_below + second_above]) + 1
        standard_errors = widths[:, is_testable] / 2 / Z_CRITICAL_95
        p_values = 2 * ndtr(-np.abs(ranks[1] - ranks[0]) / np.hypot(*standard_errors))
        table.loc[is_testable, "q_value"] = scipy.stats.false_discovery_control(p_values)
        low, high = _compute_tau_interval(ranks, standard_errors)
        q_values = table["q_value"].sort_values(kind="stable")
        shifted_features = q_values.index[q_values <= SIGNIFICANCE_LEVEL]
        yes = bool(low >= EQUIVALENCE_TAU and shifted_features.empty)
        if yes:
            conclusion = "The two orders agreed closely"
        elif len(shifted_features) or high < EQUIVALENCE_TAU:
            conclusion = "The two orders differed"
        else:
            conclusion = "The comparison of the two orders was inconclusive"
        text = f"{conclusion}. {tau_text} (bounds {min(low, tau):.2f} to {max(high, tau):.2f}). "
        text += _describe_shifts(first_model, shifted_features)
    table = table.sort_values("rank", kind="stable").rename_axis("name")
    question = "Do the two runs' orders agree closely?"
    return Answer(AnswerKind.COMPARISON, question, yes, text, table)


def _compute_margins(events: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Return how far each rank interval extends below and above its rank."""
    return events["rank"] - events["rank_low"], events["rank_high"] - events["rank"]


def _describe_shifts(model: Model, shifted_features: pd.Index) -> str:
    if shifted_features.empty:
        return "No rank differed significantly, which is not evidence of equal ranks."
    titles = format_feature_list(model.atlas, shifted_features)
    return f"The rank differed significantly for: {titles}."


def _compute_tau_interval(ranks: np.ndarray, standard_errors: np.ndarray) -> tuple[float, float]:
    """Return bounds on Kendall's tau, from arrays of shape (2, n_features).

    The lower bound is tau minus its 95% sampling margin. The upper bound counts only the
    significantly discordant pairs.
    """
    columns = np.argsort(ranks[0])[get_evenly_spaced_indices(ranks.shape[1], MAX_PAIRWISE_FEATURES)]
    ranks = ranks[:, columns]
    standard_errors = standard_errors[:, columns]
    draws = np.random.default_rng(0).normal(ranks, standard_errors, (N_DRAWS, *ranks.shape))
    tau_sd = np.std([scipy.stats.kendalltau(*draw)[0] for draw in draws])
    low = scipy.stats.kendalltau(*ranks)[0] - Z_CRITICAL_95 * tau_sd
    pair_errors = np.hypot(standard_errors[..., None], standard_errors[:, None])
    first_z, second_z = (ranks[..., None] - ranks[:, None]) / pair_errors
    is_significant = np.abs(first_z - second_z) > Z_CRITICAL_95 * np.sqrt(2)
    n_discordant = ((first_z * second_z < 0) & is_significant).sum()
    return float(low), 1 - 2 * n_discordant / (len(columns) * (len(columns) - 1))

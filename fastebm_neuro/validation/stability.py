"""Stability of the event order under refits of the whole pipeline to subsets of the people."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.config.settings import DEFAULTS
from fastebm_neuro.data.scans import MIN_GROUP_SIZE
from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.exceptions import InputError
from fastebm_neuro.models.rank_samples import RankSamples
from fastebm_neuro.models.resampling import draw_stratified_bootstrap
from fastebm_neuro.utils.parallel import limit_blas_threads, map_parallel
from fastebm_neuro.validation.answer import Answer, AnswerKind
from fastebm_neuro.validation.inputs import align_to_scans
from fastebm_neuro.validation.metrics import (
    MIN_AGREEMENT_TAU,
    compute_order_agreement,
    compute_percentile_interval,
)
from fastebm_neuro.validation.refit import Refitter

MAX_SITES = 100  # only the largest are left out


def bootstrap(
    model: FittedModel, bootstraps: int = DEFAULTS.bootstraps, *, n_jobs: int | None = None
) -> Answer:
    """Refit to bootstrap resamples, stratified by control status.

    Parameters
    ----------
    model
        A fitted model, with its scans.
    bootstraps
        The number of resamples.
    n_jobs
        The number of workers. The result does not depend on it.

    Returns
    -------
    Answer
        Its table has each feature's 95% rank interval.
    """
    refitter = Refitter.from_model(model)
    rng = np.random.default_rng([model.settings["seed"], 1])
    resamples = [draw_stratified_bootstrap(refitter.is_control, rng) for _ in range(bootstraps)]
    results = map_parallel(
        refitter.fit_ranks, resamples, "Bootstrapping", n_jobs, use_processes=True
    )
    resampled_ranks = [ranks for ranks in results if ranks is not None]
    if not resampled_ranks:
        raise InputError(
            f"None of the {bootstraps} bootstrap resamples can be fitted. The cohort is too small."
        )
    fitted_ranks = model.events["rank"]
    samples = RankSamples.from_positions(np.array(resampled_ranks))
    table = pd.DataFrame(
        {
            "rank": fitted_ranks,
            "rank_low": samples.compute_quantile(0.025),
            "rank_high": samples.compute_quantile(0.975),
        }
    )
    table = table.loc[model.order].rename_axis("name")
    taus = np.array(
        [compute_order_agreement(fitted_ranks, ranks)["tau"] for ranks in resampled_ranks]
    )
    low, high = compute_percentile_interval(taus)
    median_width = (table["rank_high"] - table["rank_low"] + 1).median()
    yes = bool(np.median(taus) >= MIN_AGREEMENT_TAU)
    text = (
        f"Over {len(taus)} bootstrap refits of the whole pipeline, "
        f"the median Kendall's tau with the fitted order was {np.median(taus):.2f} "
        f"(2.5th to 97.5th percentile {low:.2f} to {high:.2f}). "
        f"The median 95% CI spanned {median_width:.0f} ranks."
    )
    if len(taus) < bootstraps:
        text += f" Another {bootstraps - len(taus)} resamples could not be fitted."
    question = "Is the order stable under bootstrap resampling?"
    return Answer(AnswerKind.BOOTSTRAP, question, yes, text, table)


def held_out(model: FittedModel, folds: int = 3, *, n_jobs: int | None = None) -> Answer:
    """Cross-validate the order and the stages.

    For each fold, a model of the other folds is compared with the fold's own order, and stages the
    fold's people.

    Parameters
    ----------
    model
        A fitted model, with its scans.
    folds
        The number of folds, which are stratified by control status.
    n_jobs
        The number of workers. The result does not depend on it.

    Returns
    -------
    Answer
        Its table has each fold's agreement in order and in stage.
    """
    refitter = Refitter.from_model(model)
    rng = np.random.default_rng([model.settings["seed"], 2])
    n_scans = len(refitter.is_control)
    fold_index = np.empty(n_scans, int)
    fold_index[np.lexsort([rng.random(n_scans), refitter.is_control])] = np.arange(n_scans) % folds
    test_masks = [fold_index == fold for fold in range(folds)]
    fitted_stages = model.scans["stage"].to_numpy()[model.preprocessed.row_indices]
    evaluate_fold = partial(_evaluate_fold, refitter, fitted_stages)
    rows = map_parallel(evaluate_fold, test_masks, "Held-out folds", n_jobs, use_processes=True)
    table = pd.DataFrame(rows, pd.RangeIndex(1, folds + 1, name="fold"))
    if "tau" not in table:
        raise InputError(f"{n_scans:,} scans are too few to fit each of {folds} folds separately.")
    means = table.mean()
    yes = bool(means["tau"] >= MIN_AGREEMENT_TAU)
    text = (
        f"In {folds}-fold cross-validation, the mean Kendall's tau between "
        f"the training and test orders was {means['tau']:.2f}. Held-out stages differed from those "
        "of "
        f"the full fit by {means['stage_difference']:.1f} on average (Spearman's rho "
        f"{means['stage_correlation']:.2f})."
    )
    question = "Does the order replicate in held-out people?"
    return Answer(AnswerKind.HELD_OUT, question, yes, text, table)


def _evaluate_fold(
    refitter: Refitter, fitted_stages: np.ndarray, is_test: np.ndarray
) -> dict[str, float]:
    """Return one row of the `held_out` table, without the statistics of a fit that fails."""
    row: dict[str, float] = {"people": is_test.sum()}
    train_model = refitter.fit_model(~is_test)
    if train_model is None:
        return row
    test_ranks = refitter.fit_ranks(is_test)
    if test_ranks is not None:
        row |= compute_order_agreement(train_model.events["rank"], test_ranks)
    with limit_blas_threads():
        test_stages = train_model.stage(refitter.scans.select_rows(is_test))["stage"].to_numpy()
    stages = pd.DataFrame({"held_out": test_stages, "fitted": fitted_stages[is_test]}).dropna()
    return row | {
        "stage_correlation": stages.rank().corr().iloc[0, 1],
        "stage_difference": (stages["held_out"] - stages["fitted"]).abs().mean(),
    }


def leave_site_out(model: FittedModel, sites: Any, *, n_jobs: int | None = None) -> Answer:
    """Refit without each site in turn.

    Parameters
    ----------
    model
        A fitted model, with its scans.
    sites
        The site of each of the model's scans.
    n_jobs
        The number of workers. The result does not depend on it.

    Returns
    -------
    Answer
        Its table has the agreement with the fitted order, by excluded site.
    """
    labels = align_to_scans(model, sites, "sites").iloc[model.preprocessed.row_indices]
    sizes = labels.value_counts()[:MAX_SITES].sort_index()
    sizes = sizes[sizes >= MIN_GROUP_SIZE]
    if sizes.empty:
        raise InputError(f"No site has at least {MIN_GROUP_SIZE} fitted people.")
    train_masks = [(labels != site).to_numpy(bool) for site in sizes.index]
    refitter = Refitter.from_model(model)
    results = map_parallel(
        refitter.fit_ranks, train_masks, "Leaving sites out", n_jobs, use_processes=True
    )
    rows = [
        {} if ranks is None else compute_order_agreement(model.events["rank"], ranks)
        for ranks in results
    ]
    table = pd.DataFrame(rows, sizes.index).assign(people=sizes).rename_axis("site")
    if "tau" not in table:
        raise InputError(f"Excluding any of the {len(table)} sites leaves too few people to fit.")
    table = table.sort_values("tau", kind="stable")
    yes = bool(table["tau"].min() >= MIN_AGREEMENT_TAU)
    text = (
        f"Leaving out each of {len(table)} sites in turn, Kendall's tau with "
        f"the fitted order was at least {table['tau'].min():.2f}."
    )
    n_failed = table["tau"].isna().sum()
    if n_failed:
        text += f" For {n_failed} of the sites, too few participants remained to fit."
    question = "Is the order robust to leaving out any one site?"
    return Answer(AnswerKind.SITES, question, yes, text, table)

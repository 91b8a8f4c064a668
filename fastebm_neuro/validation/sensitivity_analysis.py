"""Sensitivity of the event order to analysis choices."""

from dataclasses import replace

import pandas as pd

from fastebm_neuro.atlas import desikan
from fastebm_neuro.atlas.composites import average_hemispheres
from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.exceptions import InputError, format_option
from fastebm_neuro.models.methods import METHODS
from fastebm_neuro.utils.parallel import map_parallel
from fastebm_neuro.validation.answer import Answer, AnswerKind
from fastebm_neuro.validation.metrics import MIN_AGREEMENT_TAU, compute_order_agreement
from fastebm_neuro.validation.refit import Refitter

NEIGHBOR_COUNTS = (1, 5, 20)
EARLY_EVENT_DIVISOR = 8  # the first eighth of the order must contain abnormal features only


def sensitivity(
    model: FittedModel, more_regions: pd.DataFrame | None = None, *, n_jobs: int | None = None
) -> Answer:
    """Refit with other methods, neighbour counts, templates, merging and region sets.

    Parameters
    ----------
    model
        A fitted model, with its scans.
    more_regions
        Values of regions that were not fitted, indexed like the fitted values.
    n_jobs
        The number of workers. The result does not depend on it.

    Returns
    -------
    Answer
        Its table has each variant's agreement with the fitted order.
    """
    refitter = Refitter.from_model(model)
    fitted_ranks = model.events["rank"]
    variants = _build_option_variants(model, refitter)
    variants |= _build_region_variants(model, refitter, more_regions)
    reference_ranks = [fitted_ranks] * len(variants)
    bilateral_values = average_hemispheres(refitter.scans.values)
    if bilateral_values.shape[1] < len(fitted_ranks):
        variants["hemispheres averaged"] = refitter.replace_values(bilateral_values)
        reference_ranks.append(average_hemispheres(fitted_ranks.to_frame().T).iloc[0])

    variant_ranks = map_parallel(
        Refitter.fit_ranks, list(variants.values()), "Sensitivity", n_jobs, use_processes=True
    )
    rows = {
        name: compute_order_agreement(reference, ranks)
        for name, reference, ranks in zip(variants, reference_ranks, variant_ranks, strict=True)
        if ranks is not None
    }
    table = pd.DataFrame(rows).T.rename_axis("choice")
    taus = table["tau"]
    yes = bool(taus.min() >= MIN_AGREEMENT_TAU)
    text = (
        f"Over {len(table)} alternative analyses, Kendall's tau with the fitted order had a median "
        f"of {taus.median():.2f} and a minimum of {taus.min():.2f} ({taus.idxmin()})."
    )
    question = "Is the order robust to analysis choices?"
    return Answer(AnswerKind.SENSITIVITY, question, yes, text, table)


def _build_option_variants(model: FittedModel, refitter: Refitter) -> dict[str, Refitter]:
    """Return, by label, a refitter for each other method and each other graph option."""
    settings = model.settings
    variants = {
        f"method {name}": refitter.replace_options(
            method=name, as_published=settings["as_published"] and method.is_published
        )
        for name, method in METHODS.items()
        if name != settings["method"] and not method.finds_subtypes
    }
    if "neighbors" not in model.diagnostics:  # the fit used no graph
        return variants
    for neighbors in NEIGHBOR_COUNTS:
        if neighbors != settings["neighbors"]:
            variants[f"{neighbors} neighbours"] = refitter.replace_options(neighbors=neighbors)
    template = "median" if settings["template"] == "mean" else "mean"
    variants[f"{template} template"] = refitter.replace_options(template=template)
    merge = not settings["merge_correlated"]
    label = "correlated features merged" if merge else "correlated features not merged"
    variants[label] = refitter.replace_options(merge_correlated=merge)
    return variants


def _build_region_variants(
    model: FittedModel, refitter: Refitter, more_regions: pd.DataFrame | None
) -> dict[str, Refitter]:
    """Return, by label, a refitter for each other region set whose values are available."""
    values = refitter.scans.values
    if more_regions is not None:
        data = model.preprocessed
        extra_values = more_regions.drop(columns=values, errors="ignore")
        extra_values = extra_values.reindex(data.values.index).iloc[data.row_indices]
        values = pd.concat([values, extra_values.set_axis(values.index)], axis=1)
    fitted_features = model.events.index
    noncortical_features = fitted_features.difference(desikan.load_cortex().index, sort=False)
    variants = {}
    for region_set in desikan.REGION_SET_EXCLUSIONS:
        features = [*desikan.get_region_set(region_set), *noncortical_features]
        if set(features) <= set(values) and set(features) != set(fitted_features):
            variants[f"regions {region_set}"] = refitter.replace_values(values[features])
    return variants


def against_published(model: FittedModel) -> Answer:
    """Compare the default order with that of the published equations alone.

    Parameters
    ----------
    model
        A fitted model, with its scans.

    Returns
    -------
    Answer
        Its table has each feature's `rank` and `published_rank`.
    """
    is_published = model.settings["as_published"]
    refitter = Refitter.from_model(model).replace_options(as_published=not is_published)
    if not is_published:
        # The published method excludes no outliers, so restore all scans.
        data = model.preprocessed
        refitter = replace(refitter, scans=data.scans, is_control=data.input_is_control)
        if not METHODS[model.options.method].is_published:
            refitter = refitter.replace_options(method="fastebm")
    refitted_ranks = refitter.fit_ranks()
    if refitted_ranks is None:
        change = "without" if is_published else "with"
        raise InputError(
            f"The cohort cannot be refitted {change} {format_option('as_published', True)}."
        )
    default_ranks = refitted_ranks if is_published else model.events["rank"]
    published_ranks = model.events["rank"] if is_published else refitted_ranks
    table = pd.DataFrame(
        {
            "rank": default_ranks,
            "published_rank": published_ranks,
            "reached": model.events["reached"],
        }
    )
    tau = compute_order_agreement(default_ranks, published_ranks)["tau"]
    n_early = max(len(table) // EARLY_EVENT_DIVISOR, 1)
    n_early_normal = (~table["reached"][published_ranks <= n_early]).sum()
    yes = bool(tau >= MIN_AGREEMENT_TAU and not n_early_normal)
    text = (
        "Kendall's tau between the orders with and without the modifications to the published "
        f"method was {tau:.2f}."
    )
    if n_early_normal:
        text += (
            f" Of the first {n_early:,} events of the published method, {n_early_normal:,} were "
            "not "
            "abnormal in this cohort."
        )
    table = table.sort_values(["rank", "published_rank"], kind="stable").rename_axis("name")
    question = "Does the method as published give the same order?"
    return Answer(AnswerKind.AS_PUBLISHED, question, yes, text, table)

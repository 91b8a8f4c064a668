"""Registry of ordering methods: fit functions, size limits and descriptions for reports.

The command reads the registry at startup, so each fit function imports its model lazily.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from fastebm_neuro.models.options import FitOptions

if TYPE_CHECKING:
    from fastebm_neuro.models.feature_selection import FeatureSelection
    from fastebm_neuro.models.ordering_result import OrderingResult

# Keys in the report's reference list
FASTEBM_CITATION = "fastebm"
MALLOWS_CITATION = "young2015"


@dataclass(frozen=True)
class Method:
    """An ordering method. `order_events` orders the selected features."""

    order_events: Callable[["FeatureSelection", FitOptions], "OrderingResult"]
    title: str
    sample_description: str  # the samples behind rank_median, rank_mean and rank_sd
    interval_description: str  # the samples behind rank_low and rank_high
    citations: tuple[str, ...]
    order_description: str = ""  # methods text; empty if events are ordered by median rank
    max_features: int = 2000
    is_published: bool = True
    finds_subtypes: bool = False
    uses_graph: bool = False  # reads neighbors, template, merge_correlated and correlation
    stops_early: bool = False  # reads tolerance


def _fit_fastebm(selection: "FeatureSelection", options: FitOptions) -> "OrderingResult":
    from fastebm_neuro.models.fastebm.fit import fit_fastebm

    return fit_fastebm(selection, options)


def _fit_refined(selection: "FeatureSelection", options: FitOptions) -> "OrderingResult":
    from fastebm_neuro.models.progression.fit import fit_refined

    return fit_refined(selection, options)


def _fit_event_based(
    density_kind: str, selection: "FeatureSelection", options: FitOptions
) -> "OrderingResult":
    from fastebm_neuro.models.ebm.fit import fit_event_based

    return fit_event_based(selection, options, density_kind)


def _fit_mallows(selection: "FeatureSelection", options: FitOptions) -> "OrderingResult":
    from fastebm_neuro.models.ebm.fit import fit_mallows

    return fit_mallows(selection, options)


RESAMPLE_DESCRIPTION = "resamples of participants"
METHODS = {
    "fastebm": Method(
        _fit_fastebm,
        "FastEBM",
        "first-passage draws",
        RESAMPLE_DESCRIPTION,
        (FASTEBM_CITATION,),
        max_features=50_000,
        uses_graph=True,
        stops_early=True,
    ),
    "refined": Method(
        _fit_refined,
        "refined FastEBM",
        "posterior draws",
        RESAMPLE_DESCRIPTION,
        (FASTEBM_CITATION,),
        "Events were ordered by their times in the mixed-effects model described below.",
        is_published=False,
        uses_graph=True,
    ),
    **{
        name: Method(
            partial(_fit_event_based, name),
            f"the event-based model ({densities})",
            "MCMC samples",
            RESAMPLE_DESCRIPTION,
            (citation,),
            f"Normal and abnormal values were modelled by {densities}, which were sampled with "
            "the order and the stage distribution. Events were ordered by their mean rank.",
        )
        for name, densities, citation in [
            ("gmm", "Gaussian mixtures", "young2014"),
            ("kde", "kernel densities", "firth2020"),
        ]
    },
    "mallows": Method(
        _fit_mallows,
        "the generalised Mallows event-based model",
        "MCMC samples",
        "MCMC samples and resamples of participants",
        (MALLOWS_CITATION,),
        "Participants' orders varied about a central order, with a dispersion at each position. "
        "Events were ordered by their mean central rank under Gibbs sampling.",
        max_features=300,
    ),
}
METHODS["dirichlet"] = replace(METHODS["mallows"], finds_subtypes=True)
SUBTYPE_METHOD = "refined"  # describes a subtype's ranks, whichever method fitted the cohort
MAX_SUBTYPE_FEATURES = 2000

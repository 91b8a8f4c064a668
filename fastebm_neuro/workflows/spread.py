"""Read the connectomes of a group run, and fit spread from an epicentre."""

import logging

import pandas as pd

from fastebm_neuro.atlas.desikan import infer_atlas
from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.estimators.connectomes import prepare_connectomes
from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.estimators.regional_timing import locate_regions
from fastebm_neuro.estimators.spread import Spread, fit_spread
from fastebm_neuro.exceptions import InputError
from fastebm_neuro.io.connectomes import read_connectomes

log = logging.getLogger(__name__)

Connectomes = dict[str, pd.DataFrame]


def load_connectomes(cohort: Cohort, settings: Settings) -> Connectomes | None:
    """Read and check the connectomes before the fit. Return None if spread is not requested."""
    if not (settings.connectome or settings.epicentres):
        return None
    atlas = cohort.scans.atlas or infer_atlas(cohort.values.columns)
    regions = locate_regions(cohort.values.columns, atlas).index
    return prepare_connectomes(read_connectomes(settings.connectome), regions, atlas)


def try_fit_spread(model: FittedModel, connectomes: Connectomes | None, seed: int) -> Spread | None:
    if connectomes is None or not model.order:
        return None
    try:
        return fit_spread(model, connectomes, seed=seed)
    except InputError as error:
        log.warning("No epicentres. %s", error)
        return None

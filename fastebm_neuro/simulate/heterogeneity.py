"""Invented differences between patients in the timing and amplitude of tau.

The kinds of difference are those of Alzheimer's disease, and their sizes are assumed. Skewed
scores, discrete variants and effects of age all violate the progression model's assumptions.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

REFERENCE_AGE = 72
AGE_SD = 8
LOG_AMPLITUDE_PER_AGE_SD = -0.2
TYPICAL_VARIANT = "typical"
MEDIAL_TEMPORAL = ("entorhinal", "parahippocampal", "temporalpole")
# Leads in years, by structure or else by lobe. Positive is earlier. An axis's are per unit score.
NEOCORTICAL_LEADS = dict.fromkeys(MEDIAL_TEMPORAL, -2.5) | {
    "fusiform": -1.0, "insula": -1, "parietal": 1.2, "frontal": 0.8,
}  # fmt: skip
POSTERIOR_LEADS = {"occipital": 2.2, "fusiform": 1, "parietal": 0.8, "frontal": -1}
LEFT_LEADS = {"temporal": 1.2, "parietal": 1, "occipital": 0.6, "frontal": 0.5}


class Variant(NamedTuple):
    frequency: float  # among atypical patients
    leads: dict[str, float]  # in the more affected hemisphere
    contralateral_fraction: float  # of `leads`, in the other hemisphere
    left_probability: float  # that the left hemisphere is the more affected


VARIANTS = {
    "visual": Variant(
        0.35, dict.fromkeys(MEDIAL_TEMPORAL, -5) | {"occipital": 11, "parietal": 5}, 0.8, 0.35
    ),
    "logopenic": Variant(
        0.3, dict.fromkeys(MEDIAL_TEMPORAL, -3) | {"temporal": 7, "parietal": 6}, 0.1, 0.95
    ),
    "dysexecutive": Variant(
        0.25,
        dict.fromkeys((*MEDIAL_TEMPORAL, "precentral", "paracentral"), -3) | {"frontal": 8},
        0.9,
        0.5,
    ),
    "corticobasal": Variant(
        0.1, {"precentral": 12, "postcentral": 12, "paracentral": 12, "parietal": 5}, 0.3, 0.5
    ),
}


class Heterogeneity(NamedTuple):
    traits: pd.DataFrame  # by person: `variant`, `amplitude`, and a `*_score` for each axis
    leads: np.ndarray  # years, shape (n_people, n_regions)


def draw_heterogeneity(
    age: np.ndarray, regions: pd.DataFrame, rng: np.random.Generator
) -> Heterogeneity:
    """Draw the traits of people of baseline `age`, and their leads in the atlas table `regions`.

    Each person's leads have mean 0 over regions, so that they do not shift disease time.
    """
    n_people = len(age)
    age_z = (age - REFERENCE_AGE) / AGE_SD
    is_left = (regions["hemisphere"] == "L").to_numpy()
    # Each score has mean about 0 and SD about 1.
    scores = pd.DataFrame(
        {
            "neocortical_score": 0.65 * (rng.gamma(2, size=n_people) - 2) - 0.4 * age_z,
            "posterior_score": rng.exponential(size=n_people) - 1,
            "left_score": rng.laplace(0, np.sqrt(0.5), n_people),
        }
    )
    axis_leads = [
        _map_leads(NEOCORTICAL_LEADS, regions),
        _map_leads(POSTERIOR_LEADS, regions),
        _map_leads(LEFT_LEADS, regions) * np.where(is_left, 1, -1),
    ]
    leads = scores.to_numpy() @ np.array(axis_leads)

    is_atypical = rng.random(n_people) < expit(-1.9 - 0.8 * age_z)
    frequencies = [variant.frequency for variant in VARIANTS.values()]
    names = rng.choice(list(VARIANTS), n_people, p=frequencies)
    names = np.where(is_atypical, names, TYPICAL_VARIANT)
    for name, variant in VARIANTS.items():
        rows = np.flatnonzero(names == name)
        is_left_dominant = rng.random((len(rows), 1)) < variant.left_probability
        weights = np.where(is_left_dominant == is_left, 1, variant.contralateral_fraction)
        weights = weights * rng.uniform(0.7, 1.3, (len(rows), 1))
        leads[rows] += weights * _map_leads(variant.leads, regions)
    traits = scores.assign(variant=names, amplitude=np.exp(LOG_AMPLITUDE_PER_AGE_SD * age_z))
    return Heterogeneity(traits, leads - leads.mean(1, keepdims=True))


def _map_leads(leads: dict[str, float], regions: pd.DataFrame) -> np.ndarray:
    """Return each region's lead by structure, or else by lobe, or else 0; shape (n_regions,)."""
    return regions["structure"].map(leads).fillna(regions["lobe"].map(leads)).fillna(0).to_numpy()

"""Parameters and generative steps that the tau-PET simulators share.

Disease time is dimensionless: events lie from FIRST_EVENT_TIME to LAST_EVENT_TIME, and an
unaffected person has time -inf.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

FIRST_EVENT_TIME = 0.15
LAST_EVENT_TIME = 0.85
AFFECTED_CONTROL_FRACTION = 0.15
# Normal and abnormal SUVR by structure, rounded from the group means in Chaggar et al.,
# PLoS Biology 2025 (CC BY 4.0). The order of the structures is invented.
SUVR_LEVELS = {
    "entorhinal": (1.1, 1.6), "parahippocampal": (1.1, 1.5), "fusiform": (1.2, 1.9),
    "inferiortemporal": (1.2, 2.0), "temporalpole": (1.1, 1.5), "middletemporal": (1.15, 1.9),
    "bankssts": (1.2, 2.2), "isthmuscingulate": (1.1, 1.8), "inferiorparietal": (1.15, 2.0),
    "precuneus": (1.15, 2.0), "insula": (1.15, 1.5), "posteriorcingulate": (1.1, 1.7),
    "superiortemporal": (1.1, 1.6), "lateraloccipital": (1.1, 1.85), "supramarginal": (1.1, 1.8),
    "lingual": (1.1, 1.6), "caudalmiddlefrontal": (1.05, 1.9), "superiorparietal": (1.05, 1.85),
    "lateralorbitofrontal": (1.2, 1.7), "rostralmiddlefrontal": (1.1, 1.75),
    "parsopercularis": (1.1, 1.7), "medialorbitofrontal": (1.15, 1.55),
    "superiorfrontal": (1.05, 1.5), "parsorbitalis": (1.15, 1.7), "parstriangularis": (1.1, 1.65),
    "rostralanteriorcingulate": (1.1, 1.5), "caudalanteriorcingulate": (1.1, 1.45),
    "frontalpole": (1.0, 1.5), "cuneus": (1.1, 1.7), "transversetemporal": (1.0, 1.5),
    "pericalcarine": (1.1, 1.65), "paracentral": (1.05, 1.4), "precentral": (1.0, 1.4),
    "postcentral": (1.0, 1.45),
}  # fmt: skip
# Ages and sexes follow the FastEBM paper's Table 3. The other columns are assumed.
DIAGNOSTIC_GROUPS = pd.DataFrame(
    {
        "age": [71.2, 73.7, 76.1],
        "female": [0.63, 0.45, 0.40],
        "affected": [np.nan, 0.45, 0.85],
        "mean_time": [0.25, 0.48, 0.72],
    },
    ["CN", "MCI", "Dementia"],
)
# Increase as a function of time since the event. Real tau has often not plateaued at scanning.
CURVE_SHAPES = {
    "sigmoid": lambda lag: expit(lag / 0.05),
    "ramp": lambda lag: np.logaddexp(0, lag / 0.03) * 0.055,
    "gompertz": lambda lag: np.exp(-np.exp(np.minimum(-lag / 0.1, 9))),
    "sudden": lambda lag: -np.expm1(-np.maximum(lag, 0) / 0.15),
    "accelerating": lambda lag: 4 * np.maximum(lag + 0.1, 0) ** 2,
    "two_steps": lambda lag: 0.6 * expit((lag + 0.05) / 0.03) + 0.4 * expit((lag - 0.15) / 0.03),
    "rise_and_fall": lambda lag: expit(lag / 0.05) * (1 - 0.5 * np.clip(lag - 0.2, 0, 1)),
}
# Each subtype's shift in event time, by structure or lobe. Negative is earlier.
SUBTYPE_SHIFTS = {
    "limbic": {},
    "posterior": {"occipital": -0.35},
    "lateral temporal": {"middletemporal": -0.2, "superiortemporal": -0.3, "bankssts": -0.2,
                         "supramarginal": -0.3, "frontal": -0.15, "occipital": 0.15},
    "medial-temporal-sparing": {"parietal": -0.3, "entorhinal": 0.45, "parahippocampal": 0.45},
}  # fmt: skip


def get_structure_indices(regions: pd.DataFrame) -> np.ndarray:
    """Return the index in SUVR_LEVELS of each row of the atlas table `regions`."""
    return pd.Index(SUVR_LEVELS).get_indexer(regions["structure"])


def get_suvr_levels(structure_indices: np.ndarray) -> np.ndarray:
    """Return the normal and abnormal SUVR, shape (2, n_regions)."""
    return np.array(list(SUVR_LEVELS.values()))[structure_indices].T


def get_subtype_shifts(regions: pd.DataFrame, n_subtypes: int) -> np.ndarray:
    """Return the first `n_subtypes` shifts in event time, shape (n_subtypes, n_regions)."""
    shifts = [
        regions["structure"].map(shift).fillna(regions["lobe"].map(shift)).fillna(0)
        for shift in SUBTYPE_SHIFTS.values()
    ]
    return np.array(shifts[:n_subtypes])


def draw_event_times(first: float, last: float, rng: np.random.Generator) -> np.ndarray:
    """Draw increasing event times from `first` to `last`, one per entry of SUVR_LEVELS."""
    times = rng.gamma(3, size=len(SUVR_LEVELS)).cumsum()
    return np.interp(times, times[[0, -1]], [first, last])


def draw_people(
    group_sizes: tuple[int, int, int],
    affected_control_fraction: float,
    max_time: float,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Draw each person's diagnosis, age, sex and disease time."""
    parameters = DIAGNOSTIC_GROUPS.loc[DIAGNOSTIC_GROUPS.index.repeat(group_sizes)]
    n_people = len(parameters)
    affected_probability = parameters["affected"].fillna(affected_control_fraction)
    mean_time = parameters["mean_time"].to_numpy()
    time = 0.05 + (max_time - 0.05) * rng.beta(4.5 * mean_time, 4.5 * (1 - mean_time))
    return pd.DataFrame(
        {
            "diagnosis": list(parameters.index),
            "age": rng.normal(parameters["age"], 8).clip(52, 95),
            "sex": np.where(rng.random(n_people) < parameters["female"], "F", "M"),
            "time": np.where(rng.random(n_people) < affected_probability, time, -np.inf),
        }
    )


def add_measurement_effects(
    suvr: np.ndarray,
    people: pd.DataFrame,
    structure_indices: np.ndarray,
    rng: np.random.Generator,
    retest_noise: np.ndarray | float = 0,
) -> np.ndarray:
    """Return `suvr` (n_people, n_regions) with age and sex effects, and correlated noise."""

    def draw_bilateral_effects(mean: float, sd: float, n_effects: int = 1) -> np.ndarray:
        return rng.normal(mean, sd, (n_effects, len(SUVR_LEVELS)))[:, structure_indices]

    suvr = suvr + (people[["age"]].to_numpy() - 72) * draw_bilateral_effects(0.001, 0.002)
    suvr += (people[["sex"]].to_numpy() == "F") * draw_bilateral_effects(0.02, 0.02)
    suvr += rng.normal(size=(len(suvr), 3)) @ draw_bilateral_effects(0, 0.018, 3)
    suvr += 0.035 * rng.standard_t(7, suvr.shape).clip(-10, 10)
    suvr += retest_noise
    return suvr * rng.lognormal(0, 0.055, (len(suvr), 1))  # error in the reference region

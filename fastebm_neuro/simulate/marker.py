"""An invented cohort with repeat measurements of one marker, scaled like centiloids."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from fastebm_neuro.exceptions import UsageError

THRESHOLD = 25.0
# By shape: the rise at each number of years after THRESHOLD, at a typical pace
CURVES = {
    "logistic": lambda years: 110 * expit(years / 5.5 + logit(THRESHOLD / 110)),
    "linear": lambda years: 4 * np.logaddexp(0, years + THRESHOLD / 4),
    "exponential": lambda years: THRESHOLD * np.exp(years / 12),
}


def marker_cohort(
    n_people: int = 600,
    *,
    shape: str = "logistic",
    affected_share: float = 0.5,
    max_years: float = 20,
    seed: int = 0,
) -> pd.DataFrame:
    """Simulate one to five visits of each person, about two years apart.

    Parameters
    ----------
    n_people
        The number of people.
    shape
        Of the accumulation: "logistic", "linear" or "exponential".
    affected_share
        The share of people who accumulate.
    max_years
        The latest first visit, in years of typical pace after 25 centiloids.
    seed
        The random seed.

    Returns
    -------
    DataFrame
        By visit: `person`, `age`, `centiloids`, and the true `years` since that person's rise
        passed 25, which are -inf for the unaffected.
    """
    if shape not in CURVES:
        raise UsageError(f"shape takes {', '.join(CURVES)}, not {shape!r}.")
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(n_people), rng.integers(1, 6, n_people))
    intervals = pd.Series(rng.uniform(1.5, 2.5, len(person))).groupby(person)
    elapsed = (intervals.cumsum() - intervals.transform("first")).to_numpy()
    pace = rng.lognormal(0, 0.25, n_people)
    is_affected = rng.random(n_people) < affected_share
    first_years = np.where(is_affected, rng.uniform(-12, max_years, n_people) / pace, -np.inf)
    years = first_years[person] + elapsed
    rise = CURVES[shape](years * pace[person])
    noise = rng.normal(0, 5, n_people)[person] + rng.normal(0, 3 + 0.02 * rise)
    age = rng.normal(72, 6, n_people)[person] + elapsed
    return pd.DataFrame({"person": person, "age": age, "centiloids": rise + noise, "years": years})

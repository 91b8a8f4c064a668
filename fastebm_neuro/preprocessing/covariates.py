"""Encode covariates as columns of a design matrix, and find the scans that cannot be encoded."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fastebm_neuro.data.labels import is_category_name
from fastebm_neuro.data.scans import MIN_GROUP_SIZE
from fastebm_neuro.exceptions import (
    InputError,
    format_option,
    format_suggestion,
    format_truncated_list,
)

MIN_CONTROLS_PER_SITE = 10  # with fewer, a fixed effect of the site would be largely noise
MAX_FEW_LEVELS = 5  # among so few, a level that no control has is more likely a typing error
MAX_DEVIATION_SDS = 6.0  # from the centre, in SDs of the fitted participants
# The fraction of patients who may lie outside the controls' levels or range
MAX_UNMATCHED_FRACTIONS = {"levels": 0.5, "range": 0.9}


@dataclass(frozen=True)
class Covariate:
    """The encoding of a numeric covariate, or of a categorical one if `levels` is given.

    Attributes
    ----------
    centre
        The controls' mean, which is subtracted from a numeric value.
    max_deviation
        The largest accepted distance of a numeric value from `centre`.
    levels
        The levels with a fixed effect. The first is the baseline.
    level_weights
        If given, any other level is encoded as the average of `levels` with these weights.
    small_levels
        Levels with few controls. Each differs from that average by a shrunken effect.
    is_pooled
        Whether the fit had small levels. A saved model can lack them.
    """

    name: str
    centre: float = 0.0
    levels: tuple[str, ...] | None = None
    level_weights: tuple[float, ...] | None = None
    max_deviation: float | None = None
    small_levels: tuple[str, ...] = ()
    is_pooled: bool = False

    @property
    def terms(self) -> list[str]:
        """The names of its columns in the design matrix."""
        if self.levels is None:
            return [self.name]
        contrasts = [f"{level} - {self.levels[0]}" for level in self.levels[1:]]
        return [f"{self.name}: {term}" for term in [*contrasts, *self.small_levels]]

    @property
    def is_small_term(self) -> list[bool]:
        """By term: whether it belongs to a small level."""
        small_count = len(self.small_levels)
        return [False] * (len(self.terms) - small_count) + [True] * small_count

    def encode_values(self, values: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """Return the (n_scans, n_terms) columns, and each scan's error reason or None."""
        is_observed = values.notna().to_numpy()
        error_reasons = np.full(len(values), None)
        error_reasons[~is_observed] = f"no {self.name}"
        if self.levels is None:
            numbers = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)
            self.check_values(values, ~np.isfinite(numbers) & is_observed)
            is_out_of_range = np.abs(numbers - self.centre) > (self.max_deviation or np.inf)
            error_reasons[is_out_of_range] = f"its {self.name} is far outside the fitted range"
            return numbers[:, None] - self.centre, error_reasons
        all_levels = np.array([*map(_normalize_level, (*self.levels, *self.small_levels))], str)
        matches = normalize_levels(values).to_numpy(str)[:, None] == all_levels
        indicators, small_indicators = np.hsplit(matches, [len(self.levels)])
        has_level = indicators.sum(1) > 0
        if self.level_weights is None:
            error_reasons[~has_level & is_observed] = f"its {self.name} is new to the model"
        else:
            indicators = np.where(has_level[:, None], indicators, self.level_weights)
        return np.hstack([indicators[:, 1:], small_indicators]), error_reasons

    def check_values(self, values: pd.Series, is_invalid: np.ndarray) -> None:
        """Raise InputError for the first of `values` that `is_invalid` marks."""
        if not is_invalid.any():
            return
        if self.levels is None:
            expected = "a finite number"
        elif self.level_weights is None:
            expected = f"a level that controls have ({format_truncated_list(self.levels)})"
        else:
            expected = "given"
        raise InputError(
            f"Covariate {self.name} is {values[is_invalid].iloc[0]} for scan "
            f"{values.index[is_invalid][0]}, but must be {expected}. Correct it, exclude such "
            "scans, or remove the covariate."
        )


def normalize_levels(values: pd.Series) -> pd.Series:
    """Convert levels to text. 1.0 becomes "1", since a missing value makes integers floats."""
    codes, distinct = pd.factorize(values.astype(str).to_numpy())
    names = np.array([*map(_normalize_level, distinct), np.nan], object)
    return pd.Series(names[codes], values.index, object)


def _normalize_level(level: object) -> str:
    return re.sub(r"^(-?\d+)\.0+$", r"\1", str(level))


def fit_covariate_encodings(table: pd.DataFrame, is_control: np.ndarray) -> tuple[Covariate, ...]:
    """Choose the encoding of each column, sorted by name. A constant number is dropped."""
    covariates = []
    for name in sorted(table, key=str):
        values = table[name].infer_objects()
        is_boolean = pd.api.types.is_bool_dtype(values)
        if is_boolean or not pd.api.types.is_numeric_dtype(values) or is_category_name(name):
            covariates.append(_fit_categorical_encoding(str(name), values, is_control))
        elif values.nunique(dropna=False) > 1 or values.isna().any():
            numbers = values.to_numpy(float, na_value=np.nan)
            covariates.append(_fit_numeric_encoding(str(name), numbers, is_control))
    return tuple(covariates)


def _fit_numeric_encoding(name: str, values: np.ndarray, is_control: np.ndarray) -> Covariate:
    if not np.isfinite(values).all():
        return Covariate(name)  # build_design_matrix refuses these scans
    controls = np.sort(values[is_control])  # so that rounding does not depend on the row order
    patients = values[~is_control]
    _check_confounding(name, (patients < controls[0]) | (patients > controls[-1]), "range")
    nonmodal_count = len(controls) - np.unique(controls, return_counts=True)[1].max()
    if 0 < nonmodal_count < MIN_GROUP_SIZE:
        raise InputError(
            f"Covariate {name} is the same in all controls but {nonmodal_count}, too few to "
            f"estimate its effect. Remove it, or list it in {format_option('categorical')}."
        )
    centre = controls.sum() / len(controls)
    max_deviation = MAX_DEVIATION_SDS * np.sort(values).std()
    # Doubling does not disclose the most extreme participant's value.
    while np.abs(values - centre).max() > max_deviation:
        max_deviation *= 2
    return Covariate(name, centre, max_deviation=max_deviation)


def _fit_categorical_encoding(name: str, values: pd.Series, is_control: np.ndarray) -> Covariate:
    levels = normalize_levels(values)
    control_counts = levels[is_control].value_counts().sort_index()
    is_unseen = _find_unseen_levels(levels, is_control)
    _check_confounding(name, is_unseen, "levels")
    is_site_like = is_category_name(name)
    has_few_levels = not is_site_like and levels.nunique() <= MAX_FEW_LEVELS
    min_count = MIN_GROUP_SIZE if has_few_levels else MIN_CONTROLS_PER_SITE
    large_counts = control_counts[control_counts >= min_count]
    has_likely_typo = has_few_levels and is_unseen.sum() >= MIN_GROUP_SIZE
    has_only_large_levels = len(large_counts) == levels.nunique()
    if has_likely_typo or (has_only_large_levels and not is_site_like):
        return Covariate(name, levels=tuple(control_counts.index))  # any other level is an error
    small_levels: tuple[str, ...] = ()
    if len(control_counts) > 1:
        small_levels = tuple(control_counts.index.drop(large_counts.index))
    return Covariate(
        name,
        levels=tuple(large_counts.index),
        level_weights=tuple((large_counts / large_counts.sum()).tolist()),
        small_levels=small_levels,
        is_pooled=bool(small_levels),
    )


def count_unseen_levels(
    covariates: Sequence[Covariate], table: pd.DataFrame, is_control: np.ndarray
) -> dict[str, int]:
    """Count the patients with a level that no control has, for each covariate that has any."""
    table = table.rename(columns=str)
    names = [covariate.name for covariate in covariates if covariate.level_weights is not None]
    counts = {
        name: _find_unseen_levels(normalize_levels(table[name]), is_control).sum() for name in names
    }
    return {name: int(count) for name, count in counts.items() if count}


def find_unadjusted_follow_up(
    covariates: Sequence[Covariate],
    table: pd.DataFrame,
    person: np.ndarray,
    fitted_rows: np.ndarray,
) -> pd.DataFrame:
    """Mark, by scan and covariate, a change since the fitted scan whose effect is unknown.

    That is a change to or from a level that no fitted control has, or in a number that was constant
    in the fit. `fitted_rows` holds the row indices of the fitted scans.
    """
    by_name = {covariate.name: covariate for covariate in covariates}
    first_row = pd.Series(fitted_rows, person[fitted_rows]).reindex(person).to_numpy()
    first_row = np.where(np.isnan(first_row), np.arange(len(person)), first_row).astype(int)
    is_unadjusted = pd.DataFrame(index=table.index)
    for name, values in table.items():
        covariate = by_name.get(str(name), Covariate(str(name), levels=()))
        if covariate.levels is not None:
            levels = normalize_levels(values)
            is_new = ~levels.isin([*covariate.levels, *covariate.small_levels]).to_numpy()
            has_changed = levels.notna() & (levels != levels.to_numpy()[first_row])
            is_unadjusted[name] = has_changed & (is_new | is_new[first_row])
    return is_unadjusted


def _find_unseen_levels(levels: pd.Series, is_control: np.ndarray) -> np.ndarray:
    """Mark the patients whose level no control has, shape (n_patients,)."""
    codes = pd.factorize(levels)[0]
    return ((codes >= 0) & ~np.isin(codes, codes[is_control]))[~is_control]


def _check_confounding(name: str, is_unmatched: np.ndarray, support: str) -> None:
    """Refuse a covariate if too many patients lie outside the controls' levels or range."""
    if is_unmatched.mean() > MAX_UNMATCHED_FRACTIONS[support]:
        raise InputError(
            f"Covariate {name} cannot be told from diagnosis: {is_unmatched.mean():.0%} of the "
            f"patients lie outside the controls' {support}. Add matching controls, or remove it "
            f"from {format_option('covariates')}, which leaves it confounded with the disease."
        )


def build_design_with_errors(
    covariates: Sequence[Covariate], table: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n_scans, 1 + n_terms) design matrix, and each scan's error reason or None.

    The first column is the intercept. The row of a scan with an error is NaN.
    """
    table = table.rename(columns=str)
    blocks = [np.ones(len(table))]
    error_reasons = np.full(len(table), None)
    for covariate in covariates:
        if covariate.name not in table:
            suggestion = format_suggestion(covariate.name, table)
            raise InputError(
                f"The model adjusts for {covariate.name}: add it as a covariate{suggestion}."
            )
        columns, covariate_errors = covariate.encode_values(table[covariate.name])
        blocks.append(columns)
        error_reasons = np.where(pd.isna(error_reasons), covariate_errors, error_reasons)
    design = np.where(pd.isna(error_reasons)[:, None], np.column_stack(blocks), np.nan)
    return design, error_reasons


def build_design_matrix(covariates: Sequence[Covariate], table: pd.DataFrame) -> np.ndarray:
    """Return the (n_scans, 1 + n_terms) design matrix. Refuse a scan that cannot be encoded."""
    design, error_reasons = build_design_with_errors(covariates, table)
    if pd.notna(error_reasons).any():
        for covariate in covariates:
            values = table.rename(columns=str)[covariate.name]
            covariate.check_values(values, pd.notna(covariate.encode_values(values)[1]))
    return design

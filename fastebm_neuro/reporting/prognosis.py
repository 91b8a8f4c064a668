"""The report's section on prognosis, with its findings and its methods text."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from fastebm_neuro.data.titles import replace_variable_headers
from fastebm_neuro.reporting.answers import ANSWER_TITLES
from fastebm_neuro.reporting.measurement_text import join_with_and
from fastebm_neuro.reporting.saved_run import SavedRun
from fastebm_neuro.reporting.tables import MINUS, MISSING
from fastebm_neuro.utils.text import format_p_value
from fastebm_neuro.validation import AnswerKind
from fastebm_neuro.validation.answer import choose_interval_decimals
from fastebm_neuro.validation.cox import N_FOLDS, N_REPEATS

PREDICTOR_TITLES = {
    "disease_time": "Disease time, per SD",
    "meta_temporal": "Meta-temporal SUVR, per SD",
    "covariates": "Covariates alone",
}


@dataclass(frozen=True)
class PrognosisResult:
    """A row of tables/prognosis/answers.tsv, with its formatted tables by caption."""

    is_conversion: bool
    title: str
    text: str
    tables: dict[str, pd.DataFrame]


def summarize_prognosis(run: SavedRun) -> list[str]:
    return [row.answer for row in _read_answers(run).itertuples()]


def list_prognosis_results(run: SavedRun) -> list[PrognosisResult]:
    results = []
    for row in _read_answers(run).itertuples():
        is_conversion = row.Index == AnswerKind.PROGNOSIS
        tables = _format_conversion_tables(run) if is_conversion else _format_slope_tables(run)
        results.append(PrognosisResult(is_conversion, ANSWER_TITLES[row.Index], row.answer, tables))
    return results


def describe_prognosis_methods(run: SavedRun) -> Iterator[str]:
    adjustment = "unadjusted"
    if names := [covariate.name for covariate in run.model.adjustment.covariates]:
        adjustment = f"adjusted for {replace_variable_headers(join_with_and(names))}"
    if run.has_table("prognosis/conversion"):
        yield (
            "Time from the baseline scan to conversion (the first later diagnosis of MCI or "
            "dementia in CN participants, or of dementia in those with MCI, regardless of "
            "reversion; otherwise censored at the last diagnosis) was related to the posterior "
            "mean stage of that scan by Cox regression with Efron's method for ties, "
            f"{adjustment} and stratified by baseline diagnosis and cohort; Harrell's concordance "
            f"was estimated within strata by {N_REPEATS} repeats of {N_FOLDS}-fold "
            "cross-validation of the Cox model."
        )
    if run.has_table("prognosis/slopes"):
        yield (
            "Annual change in clinical scores was related to the baseline posterior mean stage by "
            f"linear mixed models with random intercepts and slopes (REML), {adjustment}, with "
            "cluster-robust (CR3) standard errors."
        )


def _read_answers(run: SavedRun) -> pd.DataFrame:
    name = "prognosis/answers"
    return run.read_table(name) if run.has_table(name) else pd.DataFrame()


def _format_conversion_tables(run: SavedRun) -> dict[str, pd.DataFrame]:
    if not run.has_table("prognosis/conversion"):
        return {}
    table = run.read_table("prognosis/conversion").rename(index=PREDICTOR_TITLES)
    ratios = _format_estimates(table, "hazard_ratio", ".2f")
    is_reference = table["hazard_ratio"].notna() & table["p_value"].isna()
    hazards = {
        "Participants": table["people"],
        "Conversions": table["events"],
        "Hazard ratio (95% CI)": ratios.mask(is_reference, "1 (reference)"),
        "p": table["p_value"].apply(format_p_value, missing=MISSING),
    }
    concordances = {
        "Concordance": table["concordance"].map("{:.3f}".format),
        "Gain with disease time (95% CI)": _format_estimates(table, "concordance_gain", "+z.3f"),
    }
    concordance_table = pd.DataFrame(concordances)[table["concordance"].notna()]
    return {
        "Hazard ratios": pd.DataFrame(hazards).drop(PREDICTOR_TITLES["covariates"]),
        "Held-out concordance": concordance_table.rename(
            index=lambda title: title.replace(", per SD", " and covariates")
        ),
    }


def _format_slope_tables(run: SavedRun) -> dict[str, pd.DataFrame]:
    if not run.has_table("prognosis/slopes"):
        return {}
    tables = {}
    for name, rows in run.read_table("prognosis/slopes").groupby(level=0, sort=False):
        table = rows.set_index("predictor").rename(index=PREDICTOR_TITLES)
        width = (table["slope_difference_high"] - table["slope_difference_low"]).min()
        format_spec = f"+z.{choose_interval_decimals(width)}f"
        columns = {
            "Participants": table["people"],
            "Annual change (95% CI)": _format_estimates(table, "slope", format_spec),
            "Difference (95% CI)": _format_estimates(table, "slope_difference", format_spec),
            "p": table["p_value"].apply(format_p_value, missing=MISSING),
        }
        tables[replace_variable_headers(str(name))] = pd.DataFrame(columns)
    return tables


def _format_estimates(table: pd.DataFrame, name: str, format_spec: str) -> pd.Series:
    """Format the columns NAME, NAME_low and NAME_high as an estimate with its interval."""
    texts = [
        MISSING
        if pd.isna(low)
        else f"{value:{format_spec}} ({low:{format_spec}} to {high:{format_spec}})".replace(
            "-", MINUS
        )
        for value, low, high in table[[name, f"{name}_low", f"{name}_high"]].to_numpy()
    ]
    return pd.Series(texts, table.index)

"""The headings, tables and methods text of the validation analyses."""

from collections.abc import Iterator

import pandas as pd

from fastebm_neuro.data.titles import format_group_label, replace_variable_headers
from fastebm_neuro.models.group_timing import N_SIGN_FLIPS
from fastebm_neuro.reporting.measurement_text import format_source_title, join_with_and
from fastebm_neuro.reporting.references import References
from fastebm_neuro.reporting.saved_run import SavedAnswer, SavedRun
from fastebm_neuro.validation import AnswerKind, clinical, forecasts

ANSWER_TITLES = {
    AnswerKind.AS_PUBLISHED: "Agreement with the method as published",
    AnswerKind.BOOTSTRAP: "Bootstrap stability of the order",
    AnswerKind.BRAAK: "Agreement with Braak staging",
    AnswerKind.COMPARISON: "Comparison with a second analysis",
    AnswerKind.FOLLOW_UP: "Longitudinal change in stage",
    AnswerKind.FORECASTS: "Cross-validation of forecasts",
    AnswerKind.GROUP_ORDER: "Order of events",
    AnswerKind.GROUP_PACE: "Pace of progression",
    AnswerKind.HELD_OUT: "Cross-validation of the order and stages",
    AnswerKind.LATERALITY: "Hemispheric asymmetry",
    AnswerKind.PROGNOSIS: "Conversion",
    AnswerKind.SCORE_SLOPES: "Change in clinical scores",
    AnswerKind.REFERENCE: "Affected participants among the controls",
    AnswerKind.SENSITIVITY: "Sensitivity analyses",
    AnswerKind.SITES: "Leave-one-site-out analysis",
    AnswerKind.SOURCES: "Agreement between tracers and cohorts",
    AnswerKind.STAGE_MEANING: "Association of stage with clinical measures",
}
TABLE_NOTES = {
    AnswerKind.GROUP_PACE: "The estimate for pace is a ratio, and for onset a difference in years.",
    AnswerKind.LATERALITY: "A negative difference means that the left hemisphere is earlier.",
    AnswerKind.STAGE_MEANING: "AUC, area under the ROC curve. A difference is the absolute value "
    "for stage minus that for the meta-temporal SUVR.",
}
GROUP_KINDS = (AnswerKind.GROUP_ORDER, AnswerKind.GROUP_PACE)
# A table with one of these indices has descriptive row labels, and not the user's names.
DESCRIPTIVE_INDEX_NAMES = ("choice", "controls", "measure", "subset")
RANK_COLUMNS = ["rank", "rank_low", "rank_high", "published_rank", "shift"]


def format_answer_title(answer: SavedAnswer) -> str:
    title = ANSWER_TITLES[answer.kind]
    return f"{title} by {replace_variable_headers(answer.grouping)}" if answer.grouping else title


def build_answer_table(run: SavedRun, answer: SavedAnswer) -> pd.DataFrame:
    """Read the table of `answer`. Features that are not abnormal come last, and have no rank."""
    table = run.read_table(answer.table_name)
    if answer.grouping:
        for column in ("group", "against"):
            table[column] = [format_group_label(answer.grouping, x) for x in table[column]]
    if answer.kind == AnswerKind.SOURCES:
        table[["group", "against"]] = table[["group", "against"]].map(format_source_title)
    if table.index.name in DESCRIPTIVE_INDEX_NAMES:
        return table.rename(index=lambda label: label[:1].upper() + label[1:])
    if answer.kind == AnswerKind.LATERALITY:
        return table.rename(index={table.index[0]: "All regions"}).rename_axis("region")
    if "rank" not in table:
        return table
    is_normal = table.index.isin(run.normal_names)
    table = table.drop(columns="reached", errors="ignore")
    normal_rows = table[is_normal].drop(columns=RANK_COLUMNS, errors="ignore")
    table = pd.concat([table[~is_normal], normal_rows])
    table.attrs["normal_names"] = set(normal_rows.index)
    return table


def describe_validation_methods(run: SavedRun, references: References) -> Iterator[str]:
    """Yield a sentence for each kind of analysis that `run` has."""
    kinds = dict.fromkeys(answer.kind for answer in run.answers)
    if AnswerKind.SOURCES in kinds or AnswerKind.GROUP_ORDER in kinds:
        groupings = [str(answer.grouping) for answer in run.select_answers(AnswerKind.GROUP_ORDER)]
        groupings += ["pooled source"] if AnswerKind.SOURCES in kinds else []
        yield (
            f"Orders were compared by {join_with_and(groupings)} with a score test on "
            "the timing of all features and along any fitted timing patterns (minimum p-value), "
            "matched on disease time and with the effects of groups "
            "and covariates on normal levels and amplitudes as nuisance parameters (sign-flip "
            f"permutation test, {N_SIGN_FLIPS:,} permutations); single features were tested at a "
            "false discovery rate of 5%."
        )
    if AnswerKind.BRAAK in kinds:
        yield (
            f"Agreement of the order with Braak stages {references.cite('braak1991')} was measured "
            "by Somers' D."
        )
    sentences = {
        AnswerKind.GROUP_PACE: "Paces were compared between groups by weighted least squares, "
        "matched on disease time, and onsets by ordinary least squares, both with HC3 standard "
        "errors.",
        AnswerKind.REFERENCE: "Controls with a posterior probability of disease above 0.5 were "
        "counted as affected.",
        AnswerKind.FOLLOW_UP: "The change in stage from each participant's first scan to their "
        "last was tested by a one-sided sign test.",
        AnswerKind.STAGE_MEANING: "Stage was related to diagnosis by the area under the ROC curve "
        "against controls, and to any clinical scores by partial correlation given the model's "
        f"covariates, with 95% CIs from {clinical.N_RESAMPLES} bootstrap resamples.",
        AnswerKind.LATERALITY: "Hemispheric asymmetry (left minus right rank) was tested by "
        "exchanging each participant's hemispheres at random.",
        AnswerKind.BOOTSTRAP: "Stability was assessed by repeating the adjustment, feature "
        f"selection and ordering in {run.settings.bootstraps:,} bootstrap resamples, stratified by "
        "control status.",
        AnswerKind.HELD_OUT: "The order and the stages were cross-validated in folds stratified by "
        "control status.",
        AnswerKind.AS_PUBLISHED: "The order was estimated with and without the modifications to "
        "the published method.",
        AnswerKind.SENSITIVITY: "Sensitivity analyses varied the ordering method and, where "
        "applicable, the graph's parameters and the set of regions; agreement between orders was "
        "measured by Kendall's tau.",
        AnswerKind.SITES: "The order was re-estimated without each site in turn.",
        AnswerKind.FORECASTS: "Each participant's last scan was forecast from their earlier ones "
        f"in {forecasts.N_FOLDS}-fold cross-validation, and compared with last observation "
        "carried forward.",
        AnswerKind.COMPARISON: "The order was compared with that of a second analysis by Kendall's "
        "tau, and by z tests of each rank at a false discovery rate of 5%.",
    }
    yield from (sentences[kind] for kind in kinds if kind in sentences)

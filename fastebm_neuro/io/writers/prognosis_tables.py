"""The tables of tables/prognosis/."""

import pandas as pd

from fastebm_neuro.io.writers.data_dictionary import PROGNOSIS_COLUMN_DESCRIPTIONS
from fastebm_neuro.io.writers.tables import OutputTable, Tables
from fastebm_neuro.validation import Answer, Prognosis


def build_prognosis_tables(answers: list[Answer], people: pd.DataFrame) -> Tables:
    """Tabulate the answers, their estimates, and the outcomes of the `people` at risk."""
    if not answers:
        return {}
    rows = [(answer.kind.value, answer.question, answer.yes, answer.text) for answer in answers]
    summary = pd.DataFrame(rows, columns=["kind", "question", "yes", "answer"])
    tables = {"answers": (summary, "Summary of the analyses of prognosis.")}
    if len(people):
        tables["people"] = people, "Time to conversion or censoring of each participant at risk."
    for answer in answers:
        if answer.table.isna().all(axis=None):
            continue
        details = answer.table.reset_index()
        if not isinstance(answer, Prognosis):
            tables["slopes"] = details, "Annual change in each clinical score, from mixed models."
            continue
        tables["conversion"] = details, "Cox models of conversion, and held-out concordance."
        if answer.curves["survival"].notna().any():
            tables["kaplan_meier"] = answer.curves, "Kaplan-Meier curves, with numbers at risk."
    return {
        f"prognosis/{name}": OutputTable(table, description, PROGNOSIS_COLUMN_DESCRIPTIONS)
        for name, (table, description) in tables.items()
    }

"""The tables of the epicentres and of spread over networks."""

import pandas as pd

from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.estimators.spread import Spread
from fastebm_neuro.io.writers.scan_tables import SCAN_ID_COLUMNS, sort_usable_scans
from fastebm_neuro.io.writers.tables import OutputTable, Tables

COLUMN_DESCRIPTIONS = {
    "name": "Region. A name without a hemisphere stands for both.",
    "probability": "Fraction of the resamples of participants and regions in which it fits best.",
    "network": "The connectome's file, or `distance` for the baseline.",
    "epicentre": "The candidate epicentre that fits best.",
    "r_squared": "Fraction of the variance between regions that is explained.",
    "held_out_r_squared": "The same for regions that are held out of the fit.",
    "best_probability": "Fraction of the resamples in which this connectome fits best.",
    "p_rewired": "P-value against networks with the same degrees, strengths and edge lengths.",
    "p_smooth": "P-value against random timing with the same spatial smoothness and symmetry.",
    "p_value": "The larger of the two p-values, times the number of connectomes.",
    "observed": "Disease time of the region's event, from about 0 to 1. Missing if not reached.",
    "predicted": "Disease time predicted from the epicentre.",
    "residual": "Observed minus predicted. If not reached, the least that it can be above 0.",
    "dynamics": "The equation that is fitted to the regional map.",
    "epicentre_1": "The earliest region in the participant's own timing.",
    "epicentre_2": "The second earliest; missing below stage 2.",
    "epicentre_3": "The third earliest; missing below stage 3.",
}


def build_spread_tables(cohort: Cohort, spread: Spread | None) -> Tables:
    if not spread:
        return {}

    def create_table(table: pd.DataFrame, description: str) -> OutputTable:
        return OutputTable(table.reset_index(), description, COLUMN_DESCRIPTIONS)

    people = sort_usable_scans(cohort)[SCAN_ID_COLUMNS].join(spread.people, how="inner")
    tables = {
        "spread/epicentres": create_table(spread.epicentres, "Candidate epicentres."),
        "spread/networks": create_table(spread.networks, "Fit of each network to the timing."),
        "spread/regions": create_table(spread.regions, "Observed and predicted regional timing."),
        "spread/dynamics": create_table(spread.dynamics, "Fits of dynamics to the regional map."),
        "spread/people": OutputTable(
            people, "Each participant's earliest regions.", COLUMN_DESCRIPTIONS
        ),
    }
    for label, table in spread.subtypes.items():
        description = f"Candidate epicentres of subtype {label}."
        tables[f"subtype-{label}/spread/epicentres"] = create_table(table, description)
    return tables

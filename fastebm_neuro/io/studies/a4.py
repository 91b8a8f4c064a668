"""The A4 study's tables. They give days instead of dates, and all participants are unimpaired."""

from fastebm_neuro.data.labels import CONTROL_DIAGNOSIS
from fastebm_neuro.io.studies.study import Study

A4 = Study(
    name="A4",
    matches_table=lambda table: bool(table.find_header("BID")),
    headers={
        "age": "AGEYR",
        "days": "scan_date_DAYS_CONSENT",
        "tracer": "ligand",
        "amyloid": "overall_score",
        "apoe": "APOEGN",
        "value": "suvr_cer",
    },
    default_diagnosis=CONTROL_DIAGNOSIS,
)

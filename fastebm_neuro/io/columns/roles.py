"""The roles that a column can have, and the headers by which each is recognised."""

from fastebm_neuro.exceptions import format_option

# Space-separated, in order of precedence. Case and punctuation are ignored.
ROLE_HEADERS = {
    "id": "participant_id PTID RID NACCID BID SubjID subject_id subject participant patient_id "
    "person_id sub subj ID",
    "rid": "RID",
    "session": "session_id session VISCODE2 VISCODE visit visit_id timepoint",
    "date": "SCANDATE PET_date acq_time EXAMDATE examination_date VISDATE visit_date date",
    "diagnosis_date": "diagnosis_date dx_date EXAMDATE examination_date VISDATE visit_date",
    "days": "days_since_baseline days_from_baseline days_to_visit",
    "years": "Years_bl years_since_baseline years_from_baseline",
    "months": "Month_bl months_since_baseline months_from_baseline",
    "age": "age_at_scan scan_age age_at_PET PET_age age_at_session age_at_visit visit_age age "
    "age_years age_yrs PTAGE",
    "birth": "PTDOB DOB birth_date date_of_birth",
    "birth_year": "PTDOBYY BIRTHYR birth_year year_of_birth",
    "sex": "sex gender PTGENDER M/F",
    "diagnosis": "diagnosis DX DXCURREN DXCHANGE dx_group diagnostic_group research_group group",
    "tracer": "tracer trc",
    "qc": "qc_flag QC qc_status",
    "amyloid": "AMYLOID_STATUS amyloid abeta_status amyloid_positive",
    "apoe": "APOE APOE_genotype GENOTYPE APGEN1 APOE4 APOE_e4 APOE4_carrier NACCNE4S",
    "education": "education education_years years_of_education PTEDUCAT EDUC",
    "cohort": "",
    "site": "SITEID site site_id center centre",
    "region": "region brain_region roi label label_name region_name StructName structure",
    "hemisphere": "hemisphere hemi side",
    "value": "suvr value mean thickness",
}
BASELINE_HEADERS = {
    "age": "age_bl age_at_baseline baseline_age age_baseline",
    "diagnosis": "diagnosis_bl diagnosis_sc",
}
ELAPSED_TIME_ROLES = ("days", "years", "months")
SCAN_KEY_ROLES = ("id", "session", "date", *ELAPSED_TIME_ROLES, "age", "tracer", "qc")
LONG_TABLE_ROLES = ("region", "hemisphere", "value")


def format_column_option(role: str, header: str = "HEADER") -> str:
    """Spell the setting that assigns `role` to the column `header`, for a message."""
    return format_option("columns", {role: header})

"""NACC's SCAN tables, their QC, and its Uniform Data Set."""

from fastebm_neuro.data.labels import IMPAIRED
from fastebm_neuro.io.studies.phc import QC_CODES
from fastebm_neuro.io.studies.study import MISSING_LABEL, Study

TRACER_CODES = {
    "1": "FDG",
    "6": "FTP",
    "7": "MK6240",
    "8": "PI2620",
    "9": "GTP1",
    "99": MISSING_LABEL,
}
TRACER_CODES |= dict.fromkeys(["2", "3", "4", "5", "10"], "AMYLOID")

SEX_CODES = {"1": "M", "2": "F", "8": MISSING_LABEL, "9": MISSING_LABEL}

NACC = Study(
    "NACC",
    lambda table: bool(table.find_header("NACCID")),
    headers={
        "qc": "QC_IMAGE QC_TIMING PASS_FAIL",
        "diagnosis": "NACCUDSD",
        "sex": "NACCSEX",
        "site": "NACCADC",
    },
    codes={
        "tracer": TRACER_CODES,
        "qc": QC_CODES,
        "SEX": SEX_CODES,
        "NACCSEX": SEX_CODES,
        "NACCUDSD": {"1": "CN", "2": IMPAIRED, "3": "MCI", "4": "Dementia"},
    },
    missing_codes={
        "NACCMMSE": (88, 95, 96, 97, 98),
        "EDUC": (99,),
        "CDRSUM": (99,),
        "CDRGLOB": (99,),
    },
    split_date_headers={
        "date": ("VISITYR", "VISITMO", "VISITDAY"),
        "birth": ("BIRTHYR", "BIRTHMO"),
    },
    ignored_headers=("TRACER_SUVR_WARNING", "QC_NOTES"),
)

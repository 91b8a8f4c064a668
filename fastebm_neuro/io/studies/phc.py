"""The ADSP Phenotype Harmonization Consortium's tables, which ADNI and NACC both distribute."""

from fastebm_neuro.data.labels import OTHER_DEMENTIA, OTHER_DIAGNOSIS
from fastebm_neuro.io.studies.study import Study

QC_CODES = {"0": "fail", "1": "pass", "2": "pending"}

PHC = Study(
    "ADSP-PHC",
    lambda table: any(header.upper().startswith("PHC_") for header in table.headers),
    headers={
        "date": "PHC_SCANDATE",
        "session": "PHC_Visit NACCVNUM",
        "age": "PHC_Age_PET PHC_Age_PET_Tau",
        "tracer": "PHC_TRACER",
        "qc": "PHC_QC_IMAGE PHC_QC_TIMING",
        "sex": "PHC_Sex",
        "diagnosis": "PHC_Diagnosis",
    },
    codes={
        "PHC_TRACER": {"MK": "MK6240", "PI": "PI2620"},
        "PHC_QC_IMAGE": QC_CODES,
        "PHC_QC_TIMING": QC_CODES,
        "PHC_Sex": {"1": "M", "2": "F"},
        "PHC_Diagnosis": {
            "1": "CN",
            "2": "MCI",
            "3": "Dementia",
            "4": OTHER_DEMENTIA,
            "5": OTHER_DIAGNOSIS,
        },
    },
    ignored_headers=("PHC_QC_NOTES", "PHC_TRACER_SUVR_WARNING"),
)

"""Map internal column names to the fields of the JSON sidecar of a per-scan table."""

SCAN_FIELDS = {
    "participant_id": "SourceParticipant",
    "session": "SourceSession",
    "date": "ScanDate",
    "days_since_baseline": "DaysSinceBaseline",
    "diagnosis": "Diagnosis",
    "diagnosis_days": "DaysToDiagnosis",
    "age": "Age",
    "sex": "Sex",
    "qc_flag": "QualityFlag",
}
ACQUISITION_FIELDS = {
    "tracer": "Tracer",
    "pvc": "PartialVolumeCorrection",
    "reference": "ReferenceRegion",
    "frames": "FrameWindow",
}
STAGE_FIELDS = {
    "stage": "Stage",
    "stage_low": "StageLow",
    "stage_high": "StageHigh",
    "stage_mean": "StageMean",
    "affected_probability": "AffectedProbability",
    "subtype": "Subtype",
    "subtype_probability": "SubtypeProbability",
    "flag": "StageFlag",
    "model": "StageModel",
}

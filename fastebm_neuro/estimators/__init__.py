"""The labelled API: functions that fit scans, and the models and results that they return."""

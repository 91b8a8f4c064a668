"""The data containers, `Scans` and `Cohort`, with their labels, times and input checks."""

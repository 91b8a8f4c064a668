"""Join diagnoses, ages, covariates and markers to the scans."""

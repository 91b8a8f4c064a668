"""From scans to z-scores: selection, covariates, harmonization and outliers."""

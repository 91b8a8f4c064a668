"""Harmonization of sources (tracer and cohort combinations) to a reference scale."""

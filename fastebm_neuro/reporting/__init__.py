"""Build the figures, findings and HTML pages of a run from its saved tables."""

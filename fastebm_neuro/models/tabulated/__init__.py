"""Evaluation of the tabulated curves in model files of format versions 1 and 2."""

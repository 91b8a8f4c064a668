"""Spread from an epicentre over a network: effective distance, null models and dynamics."""

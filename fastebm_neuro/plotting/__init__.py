"""Figures. Each function returns a matplotlib figure and needs no display."""

"""The progression model: a nonlinear mixed-effects model of each participant's scans.

docs/method.md states its equations.
"""

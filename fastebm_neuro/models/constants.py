"""Constants that several models, and the code that evaluates them, must agree on."""

Z_CRITICAL_95 = 1.959964  # standard normal quantile for a two-sided 95% interval
# An event is the time at which a trajectory reaches half of its mean in this top fraction of the
# affected scans.
ADVANCED_SCAN_FRACTION = 0.15
# In control SDs. A value with expected increase x has weight exp(-(x / scale)^2) in the estimate of
# the normal level.
BASELINE_WEIGHT_SCALE = 0.25
MAX_TRAJECTORY_SCANS = 6000  # larger cohorts are subsampled to estimate trajectories

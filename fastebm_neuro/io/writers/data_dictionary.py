"""The description of each column of the output tables, for their JSON sidecars."""

from fastebm_neuro.models.progression.initialization import MAX_PATTERNS


def _describe_interval(name: str, quantity: str, interval: str = "95% interval") -> dict[str, str]:
    """Describe the columns NAME_low and NAME_high."""
    return {
        f"{name}_low": f"Lower bound of the {interval} of {quantity}.",
        f"{name}_high": f"Upper bound of the {interval} of {quantity}.",
    }


COLUMN_DESCRIPTIONS = {
    # Features
    "name": "Feature name; for a region, its FreeSurfer name.",
    "id": "FreeSurfer label index.",
    "hemisphere": "L, R or both.",
    "lobe": "Lobe, or subcortical.",
    "braak": "Braak stage to which the region is conventionally assigned.",
    "vertex": "Zero-based vertex index on fsaverage5.",
    "region": "Region that contains the vertex.",
    "vertices": "Number of vertices.",
    # Event order
    "rank": "Position in the event order, 1 is earliest; for FastEBM, sorted by median and then "
    "mean rank. Features that are not abnormal in this cohort share the last rank.",
    "rank_median": "Median rank over the method's draws; for FastEBM, first-passage draws.",
    "rank_mean": "Mean rank over the method's draws.",
    "rank_sd": "SD of the rank over the method's draws. It is not a standard error.",
    **_describe_interval("rank", "the rank, from resampling participants"),
    "refined_rank": "Position in the event order of the nonlinear mixed-effects model, as the "
    "method `refined` gives it. Missing if the feature is not abnormal in this cohort.",
    **_describe_interval("refined_rank", "refined_rank, from resampling participants"),
    "position": "Disease progression score at the change point. In mallows_spread, the position "
    "in the order.",
    "reached": "1 if the feature is abnormal in this cohort, in the direction of disease.",
    "rise_q_value": "P-value of the test for abnormality in that direction, adjusted by a "
    "two-stage (adaptive) FDR procedure.",
    "published_rank": "Rank under the published equations alone.",
    "theta": "Posterior median of the Mallows concentration parameter. Higher is less dispersed.",
    "skip": "Expected number of events that a participant skips at this position.",
    **_describe_interval("skip", "skip"),
    # Scans
    "participant_id": "Participant ID, as in the input.",
    "session": "Session label, as in the input.",
    "date": "Scan date.",
    "session_id": "Visit key: the name of the scan's ses- directory. With participant_id, it "
    "identifies a usable scan in every table.",
    "RID": "ADNI's roster ID.",
    "PTID": "ADNI's participant ID.",
    "amyloid": "1 if the nearest amyloid status within the amyloid window is positive.",
    "centiloids": "Centiloids of the nearest amyloid scan within the amyloid window.",
    "is_apoe4_carrier": "1 for a carrier of APOE e4.",
    "education": "Years of education.",
    "mmse": "Mini-Mental State Examination score nearest to the scan, within the window.",
    "cdr_global": "Global Clinical Dementia Rating nearest to the scan, within the window.",
    "cdr_sum_of_boxes": "CDR sum of boxes nearest to the scan, within the window.",
    "diagnosis": "Diagnosis at the scan.",
    "age": "Age at the scan, in years.",
    "sex": "F or M.",
    "tracer": "PET tracer.",
    "cohort": "Cohort name.",
    "is_control": "1 for the reference group.",
    "in_fit": "1 if the scan was used to fit the model.",
    # Exclusions
    "reason": "Reason for the exclusion.",
    "detail": "Details of the reason.",
    "location": "Location in the input.",
    "value": "Value as read from the input.",
    "step": "Step of the selection: read, an exclusion reason, or fitted.",
    "is_fault": "1 for an error or missing data, and 0 for exclusion by a rule or an option.",
    "scans": "Number of scans.",
    # Stages
    "score": "Disease progression score from 0 to 1; for FastEBM, the published DPS, and 0 for a "
    "scan that is indistinguishable from controls. Fitted scans only.",
    "stage": "Posterior median of the number of the scan's own features that have passed their "
    "event. They need not be the first of the group's order.",
    **_describe_interval("stage", "the stage", "95% credible interval"),
    "stage_mean": "Posterior mean of the stage.",
    "stages": "Range of stages.",
    "affected_probability": "Posterior probability of any disease, including before the first "
    "event.",
    "misfit": "Outlier score of the scan at its most probable stage. Above 1, it fits no stage.",
    "flag": "For a scan, the reason why it has no stage. For a participant, the reason why they "
    "have no onset: `no progression` or `inconsistent scans`, which do not shape the curves; or "
    "`onset extrapolated`.",
    **{
        f"pattern_{number}": f"For a scan, its score on pattern {number} of regional timing: 0 is "
        "typical; missing if the scan has no stage or is probably unaffected. For a feature, the "
        "number of stages by which a score of +1 makes its event earlier; negative is later."
        for number in range(1, MAX_PATTERNS + 1)
    },
    "model": "First characters of the SHA-256 checksum of the model file.",
    # Tau summaries
    "meta_temporal_suvr": "SUVR of the entorhinal, amygdala, fusiform, and inferior and middle "
    "temporal regions, not adjusted for covariates. If pooled, on the first source's scale.",
    "meta_temporal_definition": "`supplied`: the input's META_TEMPORAL_SUVR. `volume_weighted`: by "
    "the scan's volumes. `atlas_weighted`: by the atlas's volumes. `volume_weighted_cortex`: by "
    "the scan's volumes, without the amygdala. `fitted_regions`: those of the regions that are "
    "features, by the atlas's volumes.",
    "is_tau_positive": "1 if meta_temporal_suvr exceeds the cut-off of its definition.",
    "braak_stage": "PET Braak stage from 0 to 6: the latest Braak region above its cut-off. Stage "
    "2 occurs only if the hippocampus is fitted.",
    "positive_region_count": "Number of fitted regions with a value above their cut-off.",
    "laterality_index": "100 (R - L) / (R + L) of the cortical SUVR. Positive if right is higher.",
    "biological_stage": "For an amyloid-positive scan: A, tau-negative; B, medial temporal "
    "positive; C and D, moderate and high temporoparietal SUVR.",
    "cutoff": "SUVR above which the region or composite is positive.",
    "description": "Composite region, and how it is computed.",
    "cutoff_name": "Name of the cut-off in the model and in the option tau_cutoffs.",
    "control_fraction": "Proportion of the fitted controls in whom the region is positive.",
    "patient_fraction": "Proportion of the fitted patients in whom the region is positive.",
    # Estimates and tests
    "term": "Covariate, or contrast between two of its levels.",
    "effect": "Regression coefficient in controls: feature units per unit of the term.",
    "standard_error": "Standard error of the estimate.",
    "estimate": "Ratio of paces, or difference in onset in years.",
    "low": "Lower bound of the 95% CI; for a forecast, of the 95% prediction interval.",
    "high": "Upper bound of the 95% CI; for a forecast, of the 95% prediction interval.",
    "p_value": "Two-sided p-value, not corrected for multiple comparisons.",
    "q_value": "FDR-adjusted p-value (Benjamini-Hochberg).",
    "p": "P-value of the Kruskal-Wallis test for continuous variables, and of the chi-squared or "
    "Fisher's exact test for counts. Participants without a subtype are not tested.",
    "difference": "Mean of the patients minus mean of the controls, in SDs of the controls.",
    "direction": "1 if disease increases the feature, -1 if it decreases it, 0 if not stated.",
    "measure": "Variable or statistic that the row reports.",
    "controls": "Subset of the controls, or the number of controls with a value.",
    "people": "Number of participants.",
    "share": "Proportion of the participants.",
    "group": "Group of participants, or the number of a group of merged features.",
    "correlation": "Mean absolute correlation within the group, averaged as Fisher's z.",
    "loading": "Loading of the feature on the group's first principal component.",
    # Trajectories
    "change_point": "Percentile of the progression score at the feature's change point.",
    "percentile": "Centre of the bin, as a percentile of the progression score.",
    "mean": "Mean z-score in the bin; for a forecast, the predicted value.",
    "lower_quartile": "First quartile of the z-scores in the bin.",
    "upper_quartile": "Third quartile of the z-scores in the bin.",
    "value_mean": "Mean in the feature's units, at the controls' mean covariates.",
    "value_lower_quartile": "First quartile in the feature's units.",
    "value_upper_quartile": "Third quartile in the feature's units.",
    # Timeline
    "years": "Disease time: years since the first event, at the typical pace.",
    **_describe_interval("years", "the disease time"),
    "spanned": "1 if follow-up covers the interval from the first event; otherwise the time is "
    "extrapolated.",
    "pace": "Rate of progression: years of disease time per calendar year; 1 is typical.",
    **_describe_interval("pace", "the pace"),
    "onset": "Age at the first event; without an age, the calendar year. Missing for a "
    "participant with a flag.",
    **_describe_interval("onset", "the onset"),
    "second": "Feature whose change follows that of the first.",
    "lag": "Years by which the second feature follows the first, at the typical pace. Missing if "
    "either is not reached, or if follow-up covers too little of the later curve.",
    **_describe_interval("lag", "the lag"),
    "years_ahead": "Forecast horizon, in years after the participant's last scan.",
    "outcome": "Outcome measure of the trial.",
    "per_arm": "Sample size per arm, counting completers.",
    **_describe_interval("per_arm", "the sample size per arm"),
    "to_screen": "Number needed to screen to fill both arms, in a population like this cohort.",
    "to_enroll": "Number to enroll in each arm, allowing for dropout.",
    "eligible": "Fitted participants who meet the entry criteria.",
    "assessed": "Fitted participants for whom every entry criterion is known.",
    "with_follow_up": "Eligible participants whose follow-up gives the rate and the variance.",
    "endpoint": "Column of the per-scan table whose change from entry is the outcome.",
    "infeasible": "Reason why the design has no sample size.",
    "stage_weighted_composite": "Mean of the adjusted z-scores, weighted by each feature's typical "
    "annual rise at the disease time of the participant's first scan.",
    "single_scan_years": "Years since the first event from this scan alone, if affected.",
    # Subtypes
    "subtype": "Subtype, numbered from 1 by decreasing size. Missing if the scan is unassigned.",
    "subtype_probability": "Posterior probability of the assigned subtype.",
    "subtypes": "Number of subtypes.",
    "probability": "Posterior probability.",
    "is_well_separated": "1 if no subtype is rare, and every two differ clearly in their order.",
    # Tracers and cohorts
    "source": "Tracer, and cohort if there are several.",
    "paired": "Number of participants who also have a scan of another source.",
    "level": "Offset of the normal value from the first source, in the median feature.",
    "gain": "For a source, the slope of its disease signal relative to the first source. For a "
    "number of subtypes, the increase in held-out log-likelihood per participant over the best "
    "smaller number.",
    **_describe_interval("gain", "the gain"),
    "power": "Exponent of the scale transform. 1 is linear; above 1, high values gain more.",
    "noise": "Normal variation, as a multiple of that of the first source.",
    # Validation
    "table": "Name of the table with the details.",
    "question": "Question that the analysis addresses.",
    "yes": "1 if the answer is yes.",
    "answer": "Result, with its main statistics.",
    "kind": "Analysis that gave the answer.",
    "grouping": "Grouping variable, for a comparison of groups.",
    "tau": "Kendall's tau between the two orders: 1 is identical, and 0 unrelated.",
    "early_overlap": "Proportion of the first quarter of events that the two orders share.",
    "largest_shift": "Maximum absolute change in the rank of a feature.",
    "fold": "Held-out fold.",
    "stage_correlation": "Spearman correlation between held-out stages and those of the full fit.",
    "stage_difference": "Mean absolute difference between held-out stages and those of the full "
    "fit.",
    "site": "Site that was left out.",
    "choice": "Analysis choice that was varied.",
    "other_rank": "Rank in the other run, among the shared features.",
    "shift": "Rank in the other run minus rank in this run.",
    "intervals_disjoint": "1 if the two runs' rank intervals do not overlap.",
    "braak_low": "Lowest rank expected for the region's Braak stage.",
    "braak_high": "Highest rank expected for the region's Braak stage.",
    "braak_deviation": "Whether the whole rank interval is earlier or later than expected.",
    "left_minus_right_rank": "Left minus right rank. Negative means that left is earlier.",
    "affected": "Number of participants whose affected_probability is above 0.5.",
    "subset": "Subset of the participants who are past stage 0 at either scan.",
    "fraction_progressed": "Proportion with a higher stage at the last scan than at the first.",
    "fraction_stable": "Proportion with the same stage at both scans.",
    "fraction_regressed": "Proportion with a lower stage at the last scan than at the first.",
    "stages_per_year": "Total change in stage divided by total years of follow-up.",
    "subtype_stability": "Proportion with the same subtype, of those with one at both scans.",
    "stage_estimate": "AUC or partial correlation of stage.",
    "meta_temporal_estimate": "The same statistic for the meta-temporal SUVR.",
    **_describe_interval("difference", "|stage_estimate| - |meta_temporal_estimate|", "95% CI"),
    "against": "Group with which the group is compared.",
    "lead": "Number of stages by which the feature rises earlier in the group. Negative is later.",
}

CLOCK_COLUMN_DESCRIPTIONS = {
    "name": "Marker, as named in the option.",
    "label": "The marker in the names of files and columns.",
    "threshold": "Threshold, in the marker's units.",
    "years": "Years since the marker crossed the threshold; negative before.",
    **_describe_interval("years", "the years since the crossing"),
    "value": "Typical value of the marker.",
    "value_lower_quartile": "First quartile of the visits within a year of this time.",
    "value_upper_quartile": "Third quartile of the visits within a year of this time.",
    "visits": "Number of visits with a value.",
    "affected_probability": "Posterior probability that the marker is changing with disease.",
    "age": "Age at the crossing; without an age, the calendar year or the years since baseline.",
    **_describe_interval("age", "the age at the crossing"),
    "flag": "The reason why the participant has no age at the crossing.",
    "followed": "Number of affected participants with usable follow-up.",
    "crossed": "Number of participants with a scan and an age at the crossing.",
    "median_age": "Their median age at the crossing.",
    "first_event_years": "Median years from the crossing to the timeline's first event.",
    **_describe_interval("first_event_years", "that median"),
}

PROGNOSIS_COLUMN_DESCRIPTIONS = {
    "predictor": "Baseline predictor: `disease_time` (stage_mean) or `meta_temporal` (SUVR), per "
    "SD among the people analysed; `covariates` alone; or a stage band or subtype.",
    "people": "Number of participants. Missing if it would disclose under five people.",
    "events": "Number of conversions. Missing if it would disclose under five people.",
    "hazard_ratio": "Cox hazard ratio of conversion, per SD or against the first group, adjusted "
    "for the covariates and stratified by baseline diagnosis and cohort.",
    **_describe_interval("hazard_ratio", "the hazard ratio", "95% CI"),
    "concordance": "Cross-validated Harrell's C of the predictor with the covariates.",
    "concordance_gain": "Concordance of disease time minus that of this row.",
    **_describe_interval("concordance_gain", "concordance_gain", "95% CI"),
    "grouping": "Baseline variable that defines the groups: stage or subtype.",
    "group": "Stage band or subtype.",
    "years": "Years since the baseline scan.",
    "is_tick": "1 for a time at which the figure shows the numbers at risk.",
    "at_risk": "Number of participants who had not converted or been censored before this time.",
    "is_pooled": "1 if each five to nine consecutive conversions or censorings were given their "
    "median time, which makes at_risk and survival approximate.",
    "converted": "1 for conversion, and 0 for censoring at the last diagnosis.",
    "survival": "Kaplan-Meier estimate of the fraction without conversion.",
    **_describe_interval("survival", "that fraction", "log-log 95% CI"),
    "clinical_score": "Clinical score, as named in the input.",
    "slope": "Annual change of the score in the group, at the mean covariates.",
    **_describe_interval("slope", "the slope", "95% CI"),
    "slope_difference": "Difference in annual change, per SD or from the first group.",
    **_describe_interval("slope_difference", "slope_difference", "95% CI"),
}

# By the name of a table whose columns are features, apart from those that identify the scan
FEATURE_COLUMN_DESCRIPTIONS = {
    "event_probabilities": "Posterior probability that the scan has passed this feature's event.",
}

"""Write the methods text from the settings and results of a run."""

from collections.abc import Iterator
from importlib.metadata import version

from fastebm_neuro.data.titles import replace_variable_headers
from fastebm_neuro.estimators.event_table import compute_median_interval_width
from fastebm_neuro.estimators.tau_summaries import CUTOFF_SD_COUNT
from fastebm_neuro.models.constants import ADVANCED_SCAN_FRACTION
from fastebm_neuro.models.progression.em import MAX_TRAINING_PEOPLE
from fastebm_neuro.reporting.answers import describe_validation_methods
from fastebm_neuro.reporting.measurement_text import (
    describe_measurements,
    format_source_title,
    join_with_and,
)
from fastebm_neuro.reporting.prognosis import describe_prognosis_methods
from fastebm_neuro.reporting.references import References
from fastebm_neuro.reporting.saved_run import SavedRun
from fastebm_neuro.reporting.spread import describe_spread_methods
from fastebm_neuro.reporting.trials import describe_trial_methods

# By the value of the `amyloid` setting
AMYLOID_SENTENCES = {
    None: "Controls were the participants diagnosed as {labels}.",
    "controls": "Controls were the amyloid-negative participants diagnosed as {labels}.",
    "patients": "Patients were the amyloid-positive participants, whatever their diagnosis, and "
    "controls were the other participants diagnosed as {labels}.",
    "both": "Patients were the amyloid-positive participants, whatever their diagnosis, and "
    "controls were the amyloid-negative participants diagnosed as {labels}.",
}
# By the value of the `qc` setting
QC_CRITERIA = {
    "pass": "passed quality control",
    "partial": "fully or partly passed quality control",
}
COHORT_TESTS_SENTENCE = (
    "Participant characteristics were compared by Kruskal-Wallis tests, and by chi-squared or "
    "Fisher's exact tests."
)
Sentences = Iterator[str]


def build_methods_text(run: SavedRun) -> tuple[str, References]:
    """Return the text, with a blank line between paragraphs, and the references that it cites."""
    references = References()
    data = [
        describe_measurements(run.model, references),
        *_describe_selection(run),
        *_describe_exclusions(run),
        *_describe_harmonization(run),
        *_describe_adjustment(run),
    ]
    order = [*_describe_feature_selection(run), *_describe_software(run, references)]
    staging = []
    if run.n_reached:
        order += [*_describe_markov_chain(run), *_describe_ordering(run)]
        staging += [*_describe_progression_model(run), *_describe_subtypes(run)]
        staging += _describe_staging(run)
    staging += _describe_tau_scales(run, references)
    paragraphs = [
        data,
        order,
        staging,
        [*_describe_timeline(run), *_describe_clocks(run), *describe_trial_methods(run)],
        list(describe_spread_methods(run)),
        list(describe_prognosis_methods(run)),
        [COHORT_TESTS_SENTENCE, *describe_validation_methods(run, references)],
    ]
    return "\n\n".join(" ".join(sentences) for sentences in paragraphs if sentences), references


def _describe_selection(run: SavedRun) -> Sentences:
    settings = run.settings
    criteria = []
    if run.model.data.get("has_qc") and settings.qc in QC_CRITERIA:
        criteria.append(QC_CRITERIA[settings.qc])
    if settings.covariates:
        criteria.append("had complete covariates and valid values")
    else:
        criteria.append("had valid values")
    if run.model.data.get("is_dated"):
        criteria.append(f"had a diagnosis within {settings.window} days (where both were dated)")
    else:
        criteria.append("had a diagnosis")
    groups = run.read_table("cohort").drop(columns=["All", "p"], errors="ignore")
    sizes = "; ".join(f"{name}, {count}" for name, count in groups.loc["People"].items())
    control_labels = list(groups.columns[groups.loc["Role"] == "control"])
    yield f"Scans were eligible if they {', '.join(criteria[:-1])}, and {criteria[-1]}."
    yield AMYLOID_SENTENCES[settings.amyloid].format(labels=" or ".join(control_labels))
    if settings.amyloid and run.model.data.get("is_dated"):
        yield f"Amyloid status was the nearest within {settings.amyloid_window} days of the scan."
    yield (
        f"Of {run.flow.iloc[0]:,} scans, each participant's first eligible scan was included, "
        f"giving {run.n_fitted:,} participants ({sizes})."
    )


def _describe_exclusions(run: SavedRun) -> Sentences:
    counts = [f"{count:,} ({reason})" for reason, count in run.flow.iloc[1:-1].items()]
    if not counts:
        return
    yield f"Scans were excluded as follows: {'; '.join(counts)}."
    if "left_out" in run.model.data:
        yield "The model was refitted after the exclusion of outlying scans that fitted no stage."


def _describe_harmonization(run: SavedRun) -> Sentences:
    harmonization = run.model.harmonization
    if not harmonization or len(harmonization.source_names) < 2:
        return
    reference, *others = map(format_source_title, harmonization.source_names)
    yield (
        f"Values of {join_with_and(others)} were harmonised to the scale of {reference}, with "
        "source-specific normal levels, noise and gains on the disease signal. Gains were "
        "estimated among participants matched on disease time, and the transform was linear "
        "unless its power differed from 1 by 3 standard errors."
    )


def _describe_adjustment(run: SavedRun) -> Sentences:
    restricted_names = {name.casefold() for name in run.settings.covariate_for}
    phrases = []
    for covariate in run.model.adjustment.covariates:
        phrase = replace_variable_headers(covariate.name)
        if covariate.name.casefold() in restricted_names:
            phrase += " (for some features)"
        if covariate.is_pooled:
            phrase += " (with partial pooling of small groups)"
        if covariate.terms or covariate.is_pooled:
            phrases.append(phrase)
    if phrases:
        yield (
            f"Values were adjusted for {join_with_and(phrases)} by linear regression fitted in the "
            "controls, and converted to z-scores relative to the controls."
        )
    else:
        yield "Values were converted to z-scores relative to the controls."


def _describe_feature_selection(run: SavedRun) -> Sentences:
    yield (
        "A feature was considered abnormal in the cohort if all patients, or their top tertile or "
        "top 11% by global z-score, differed from the corresponding controls in the direction of "
        "disease, by more than the noise shared between features (Bonferroni-corrected t tests; "
        "two-stage adaptive false discovery rate of 5%, provided that at least one feature passed "
        "at 1%)."
    )
    count = len(run.events)
    if not run.n_reached:
        yield f"None of the {count:,} {run.feature_noun} was abnormal, so no order was estimated."
        return
    if run.n_reached == count:
        yield f"All {count:,} {run.feature_noun} were abnormal."
    else:
        outcome = "ranked too, but not mapped" if run.settings.as_published else "not ordered"
        yield (
            f"Of the {count:,} {run.feature_noun}, {run.n_reached:,} were abnormal; the others "
            f"were {outcome}."
        )


def _describe_software(run: SavedRun, references: References) -> Sentences:
    if run.n_reached:
        citation = references.cite("fonteijn2012")
        yield f"Disease progression was modelled as a sequence of events {citation}."
    subject = "Events were ordered" if run.n_reached else "The analysis was run"
    yield (
        f"{subject} with {run.method.title} {references.cite(*run.method.citations)}, as "
        f"implemented in fastebm-neuro {version('fastebm-neuro')} "
        f"(seed {run.model.settings['seed']})."
    )
    if run.n_reached and run.settings.as_published:
        yield (
            "The method was used without modification, and maps were thresholded on the median "
            "rank."
        )


def _describe_markov_chain(run: SavedRun) -> Sentences:
    settings = run.model.settings
    diagnostics = run.model.diagnostics
    if "neighbors" in diagnostics:
        count = diagnostics["neighbors"]
        neighbors = f"{count} nearest neighbours" if count > 1 else "nearest neighbour"
        yield (
            "Scans were ordered by a progression score from a Markov chain on their similarity "
            f"graph (adaptive Gaussian kernel with a bandwidth set by each scan's {neighbors}; "
            f"the controls' {settings['template']} as the reference), and a change point was "
            "estimated for each feature along that score."
        )
    if "unaffected" in diagnostics:
        yield (
            f"Unlike in the published method, the {diagnostics['unaffected']:,} scans that were "
            "indistinguishable from controls by linear discriminant analysis were assigned a score "
            "of 0, and only controls among them formed the reference."
        )
        if run.n_reached < len(run.events):
            yield (
                "The graph used only the abnormal features, after removal of the noise that they "
                "shared with the others."
            )
    if "landmarks" in diagnostics:
        yield (
            f"The chain comprised {diagnostics['landmarks']:,} landmark scans, and the others were "
            "scored approximately, from their transition probabilities to the landmarks."
        )
    if settings["merge_correlated"] and "neighbors" in diagnostics:
        yield (
            "To order the scans, groups of features with a mean correlation above "
            f"{settings['correlation']:g} were merged into their first principal component."
        )


def _describe_ordering(run: SavedRun) -> Sentences:
    diagnostics = run.model.diagnostics
    method = run.method
    if method.order_description:
        yield method.order_description
    elif draw_count := diagnostics["draws"]:
        yield (
            f"Events were ordered by their median rank over {draw_count:,} "
            f"{method.sample_description}."
        )
    else:
        yield "The deterministic variant was used, without draws."
    if resample_count := run.model.settings["resamples"]:
        condition = ", conditional on their scores" if run.method_name == "fastebm" else ""
        yield (
            f"The 95% CIs of the ranks were from {method.interval_description} "
            f"({resample_count:,} resamples{condition})."
        )
    if run.is_order_uncertain:
        width = compute_median_interval_width(run.events)
        yield (
            f"The data did not determine the order: the median 95% CI spanned {width:,.0f} of the "
            f"{run.n_reached:,} ranks."
        )


def _describe_progression_model(run: SavedRun) -> Sentences:
    columns = run.model.stager.columns
    subset = ""
    if columns is not None:
        subset = f" of {len(columns)} {run.feature_noun}, evenly spaced in rank"
    effects = ["a disease time", "an amplitude"]
    pattern_count = len(run.model.patterns.columns)
    if pattern_count:
        noun = "pattern" if pattern_count == 1 else "patterns"
        effects.append(
            f"Student t-distributed scores on {pattern_count} continuous {noun} of regional timing"
        )
    yield (
        f"Scans were staged with a nonlinear mixed-effects model{subset}, in which each "
        f"participant had {join_with_and(effects)}. Each feature followed a logistic curve plus a "
        "smooth deviation, constrained to be monotone, with feature-level random effects."
    )
    sample = ""
    if run.n_fitted > MAX_TRAINING_PEOPLE:
        sample = f", to a sample of {MAX_TRAINING_PEOPLE:,} participants"
    yield (
        "The model was fitted by Monte Carlo expectation-maximisation with a Laplace "
        f"approximation{sample}."
    )


def _describe_subtypes(run: SavedRun) -> Sentences:
    if not run.subtypes:
        return
    requested = run.settings.subtypes
    if run.model.settings["subtyping"] == "dirichlet":
        selection = (
            "Their number and initial memberships came from a Dirichlet-process mixture of "
            "Mallows models, with similar clusters merged"
        )
    elif requested == "auto":
        selection = (
            "Their number was chosen by cross-validated likelihood and the separation of the "
            "subtypes"
        )
    else:
        selection = f"The number requested was {requested}"
    yield (
        "Subtypes were the components of a mixture of that model, each with its own trajectories. "
        f"{selection}; the final model had {len(run.subtypes)}."
    )
    for subtype_run in run.subtypes:
        if subtype_run.is_order_uncertain:
            yield f"The data did not determine the order of subtype {subtype_run.subtype}."


def _describe_staging(run: SavedRun) -> Sentences:
    scaling = "" if run.model.stager.columns is None else f", scaled to all {run.n_reached:,}"
    yield (
        "For staging, a feature's event was the point at which it had made half of the change "
        "seen in the most advanced "
        f"{ADVANCED_SCAN_FRACTION:.0%} of affected scans. A scan's stage was the posterior "
        f"median of the number of {run.feature_noun} whose event had occurred{scaling}."
    )


def _describe_tau_scales(run: SavedRun, references: References) -> Sentences:
    if not run.model.tau_cutoffs:
        return
    exceptions = ", except for prespecified cut-offs" if run.settings.tau_cutoffs else ""
    yield (
        "Regional and composite positivity, and PET-based Braak stages "
        f"{references.cite('braak1991')}, were defined on unadjusted SUVR with "
        f"cut-offs {CUTOFF_SD_COUNT:g} SD above the mean of the unaffected controls{exceptions}."
    )
    if "temporoparietal_high" in run.model.tau_cutoffs.keys() - run.settings.tau_cutoffs.keys():
        yield (
            "For biological stages, moderate and high temporoparietal uptake were separated by a "
            "two-component Gaussian mixture of the positive scans."
        )


def _describe_timeline(run: SavedRun) -> Sentences:
    timeline = run.model.timeline_parameters
    if not timeline:
        return
    scan_counts = run.read_table("timeline/people")["scans"]
    sample = f"{scan_counts.sum():,} scans of {len(scan_counts):,} participants"
    if len(scan_counts) > MAX_TRAINING_PEOPLE:
        sample = f"a sample of {MAX_TRAINING_PEOPLE:,} participants (those with follow-up first)"
    yield (
        f"To express disease time in years, the model was refitted to {sample}, with a random "
        f"pace of progression; {timeline.follow_up_count:,} affected participants with follow-up "
        "informed the time scale. Participants who did not progress or whose scans were "
        "inconsistent were flagged, and did not contribute to the trajectories."
    )
    if run.has_table("timeline/lags"):
        yield (
            "The lag from tau to atrophy in each region was the mean time between the two curves "
            "at 10% to 50% of their changes, over corresponding parts of their trajectories."
        )


def _describe_clocks(run: SavedRun) -> Sentences:
    for name, clock in run.clocks.iterrows():
        yield (
            f"Years since {run.format_title(name)} crossed {clock['threshold']:g} were estimated "
            "by a nonlinear "
            "mixed-effects model of that marker alone, with a random onset, pace and amplitude, "
            f"fitted to {clock['visits']:,} visits of {clock['people']:,} participants."
        )

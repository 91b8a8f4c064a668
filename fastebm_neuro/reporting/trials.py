"""The wording of a trial's entry criteria, and the methods text of its sample sizes."""

from collections.abc import Iterator

from fastebm_neuro.data.titles import replace_variable_headers
from fastebm_neuro.reporting.saved_run import SavedRun

CRITERION_TITLES = {
    "meta_temporal_suvr": "meta-temporal SUVR",
    "centiloids": "Centiloids",
    "mmse": "MMSE",
    "cdr_global": "CDR global",
    "cdr_sum_of_boxes": "CDR-SB",
}


def format_entry_criterion(name: str, criterion: str) -> str:
    """Convert an item of `trial_entry`, such as mmse=20:30, to "MMSE 20 to 30"."""
    alternatives = []
    for item in criterion.split(","):
        low, separator, high = item.partition(":")
        if separator and not (low and high):
            alternatives.append(f"at least {low}" if low else f"at most {high}")
        else:
            alternatives.append(item.replace(":", " to "))
    title = CRITERION_TITLES.get(name.lower()) or replace_variable_headers(name)
    return f"{title} {' or '.join(alternatives)}"


def describe_trial_methods(run: SavedRun) -> Iterator[str]:
    if not run.has_table("timeline/trials"):
        return
    settings = run.settings
    yield (
        f"Sample sizes were calculated for a two-arm trial of {settings.trial_years:g} years that "
        f"detects a slowing of {100 * settings.trial_slowing:g}% by a two-sided t test at 5% on "
        f"the change from entry, with a dropout of {100 * settings.trial_dropout:g}%."
    )
    if "eligible" in run.read_table("timeline/trials"):
        yield (
            "The model's rate and variance of change were scaled to the follow-up of the eligible "
            f"participants; the power of {100 * settings.trial_power:g}% was averaged over the "
            "uncertainty of the rate (assurance), with the variance at its upper 80% confidence "
            "limit."
        )

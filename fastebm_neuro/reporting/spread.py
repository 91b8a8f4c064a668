"""The sentences and figures about the epicentres and spread over networks."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from fastebm_neuro.data.titles import format_in_sentence
from fastebm_neuro.reporting.saved_run import SavedRun
from fastebm_neuro.reporting.tables import format_probability
from fastebm_neuro.validation.answer import SIGNIFICANCE_LEVEL, format_p_statement

N_LISTED_EPICENTRES = 5


def summarize_spread(run: SavedRun) -> str:
    """Return the finding in one to three sentences; "" if spread was not fitted."""
    if not run.has_table("spread/epicentres"):
        return ""
    epicentres = list_epicentres(run)
    title = epicentres.index[0]
    sentences = [
        f"The most probable epicentre was the {format_in_sentence(title)} region (bootstrap "
        f"probability {format_probability(epicentres['probability'].iloc[0])})."
    ]
    networks = build_network_table(run, "spread/networks")
    baseline_r_squared = networks["held_out_r_squared"].iloc[0]
    for label, network in networks[1:].iterrows():
        p_value = network["p_value"]
        verb = "explained" if p_value <= SIGNIFICANCE_LEVEL else "did not significantly explain"
        sentences.append(
            f"{label if len(networks) > 2 else 'The connectome'} {verb} regional timing "
            f"beyond distance (held-out R² {network['held_out_r_squared']:.2f} against "
            f"{baseline_r_squared:.2f} for distance alone; {format_p_statement(p_value)})."
        )
    return " ".join(sentences)


def list_epicentres(run: SavedRun) -> pd.DataFrame:
    """Return the likeliest candidates of the cohort or a subtype, by title."""
    table = run.read_table("spread/epicentres")[:N_LISTED_EPICENTRES]
    return table.rename(index=lambda name: _format_epicentre(run, name)).rename_axis("epicentre")


def build_network_table(run: SavedRun, table_name: str) -> pd.DataFrame:
    """Read a table with a row for each network, and give its epicentres their titles."""
    table = run.read_table(table_name).dropna(axis=1, how="all")
    baseline, *connectomes = table.index.unique()
    titles = {baseline: "Distance"}
    for label in connectomes:
        titles[label] = f"Connectome {Path(label).stem}" if len(connectomes) > 1 else "Connectome"
    epicentres = [_format_epicentre(run, name) for name in table["epicentre"]]
    return table.assign(epicentre=epicentres).rename(index=titles)


def list_connectome_warnings(run: SavedRun) -> list[str]:
    """Return the logged warnings that start with a connectome's name. Others may name people."""
    prefixes = tuple(f"{Path(path).name} " for path in run.settings.connectome)
    return [line for line in run.logged_warnings if line.startswith(prefixes)]


def describe_spread_methods(run: SavedRun) -> Iterator[str]:
    if not run.has_table("spread/epicentres"):
        return
    connectome_count = len(run.read_table("spread/networks")) - 1
    connectome_clause = " and on the connectome" if connectome_count else ""
    yield (
        "For each bilateral and unilateral candidate epicentre, regional event times were "
        "regressed on the effective distance from it on a network that decayed with Euclidean "
        f"distance{connectome_clause} (Tobit regression, with regions that were not abnormal "
        "censored). Epicentre probabilities were from a bootstrap of participants and regions. "
        "Network diffusion and Fisher-KPP models were fitted to the mean regional burden, and "
        "compared on held-out regions."
    )
    if connectome_count:
        correction = ", Bonferroni-corrected over connectomes" if connectome_count > 1 else ""
        yield (
            "The gain in likelihood from the connectome was tested against 1,000 rewired networks "
            "with the same degrees, strengths and edge lengths, and against 1,000 random maps with "
            f"the same spatial autocorrelation; the larger p-value is reported{correction}."
        )


def _format_epicentre(run: SavedRun, name: str) -> str:
    title = run.atlas.get_title(name)
    is_bilateral = name not in run.atlas.base_parcels.index
    return f"Bilateral {title[0].lower()}{title[1:]}" if is_bilateral else title

"""The HTML representation of a model in a notebook."""

from html import escape

from fastebm_neuro.estimators.event_table import (
    UNCERTAIN_ORDER_LABEL,
    is_order_uncertain,
    select_reached,
)
from fastebm_neuro.estimators.staging_model import StagingModel
from fastebm_neuro.estimators.summaries import aggregate_by_region
from fastebm_neuro.models.methods import METHODS

MAX_DISPLAYED_EVENTS = 10
COLUMN_TITLES = {"rank": "Rank", "rank_low": "95% CI lower", "rank_high": "95% CI upper"}


def render_model_html(model: StagingModel) -> str:
    """Render a summary paragraph and, unless the order is uncertain, the earliest events."""
    is_uncertain = is_order_uncertain(model.events)
    sentences = [
        f"A model by {METHODS[model.settings['method']].title}, fitted to "
        f"{model.data['controls']:,} controls and {model.data['patients']:,} patients.",
        f"{model.events['reached'].sum():,} of {len(model.events):,} features are reached.",
    ]
    if len(model.subtypes) > 1:
        sentences.append(f"It has {len(model.subtypes)} subtypes: see ranks.")
    if model.timeline_parameters:
        sentences.append("It has a time scale in years: see timeline.")
    if is_uncertain:
        sentences.append(f"{UNCERTAIN_ORDER_LABEL}.")
    paragraph = f"<p>{escape(' '.join(sentences))}</p>"
    events = select_reached(aggregate_by_region(model.ranked, model.atlas))
    if is_uncertain or events.empty:
        return paragraph
    table = events[:MAX_DISPLAYED_EVENTS].filter(COLUMN_TITLES).dropna(axis=1).astype(int)
    table = table.rename(index=model.atlas.get_title, columns=COLUMN_TITLES).rename_axis(None)
    return paragraph + table.to_html()

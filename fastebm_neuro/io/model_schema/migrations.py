"""Upgrade the content of an earlier format version. No other module knows the versions."""

from typing import Any

Content = dict[str, Any]

VERSION = 3


def migrate_content(content: Content) -> Content:
    """Upgrade `content` in place, one version at a time, and return it."""
    for version in range(content["version"], VERSION):
        MIGRATIONS[version](content)
    return content | {"version": VERSION}


def _migrate_version_1(content: Content) -> None:
    """Version 1 took every feature as an event, and had no timeline, atlas or links."""
    feature_count = len(content["events"]["name"])
    for events in [content["events"], *content["subtypes"].values()]:
        events["reached"] = [True] * feature_count
    for stager in content["staging"].get("stagers", [content["staging"]]):
        stager["last_stage"] = feature_count
    for covariate in content["adjustment"]["covariates"]:
        covariate |= {"limit": None, "small": [], "is_pooled": False}
    content["settings"]["as_published"] = False
    content |= {"timeline": None, "atlas": None, "links": None}


def _migrate_version_2(content: Content) -> None:
    """Version 2 had no tau cut-offs, and did not record what pooling left out."""
    content["tau_cutoffs"] = None
    if links := content["links"]:
        links["left_out"] = []
        for source in links["linked"]:
            source["unlinked_features"] = []


MIGRATIONS = {1: _migrate_version_1, 2: _migrate_version_2}

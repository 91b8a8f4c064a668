"""Derive APOE e4 carrier status from a genotype or from a count of alleles."""

import re

import numpy as np
import pandas as pd

from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.io.tables.cells import read_texts
from fastebm_neuro.io.tables.table import Table

CARRIER = "e4 carrier"
NON_CARRIER = "non-carrier"
STATUS_BY_LABEL = {
    **dict.fromkeys(["0", "no", "false", "neg", "negative", "noncarrier"], NON_CARRIER),
    **dict.fromkeys(["1", "2", "yes", "true", "pos", "positive", "carrier", "e4carrier"], CARRIER),
}
MISSING_CODES = ("9", "-1", "-4")
ALLELE_BY_MONTH = {"feb": "2", "mar": "3", "apr": "4"}


def read_carrier_status(table: Table, header: str) -> pd.Series:
    """Return `CARRIER`, `NON_CARRIER` or NaN by row."""
    cells = read_texts(table, header).replace(list(MISSING_CODES), np.nan)
    if normalize_label(header) == "apgen1":  # ADNI's older table has a column for each allele
        cells += "/" + read_texts(table, table.find_header("APGEN2") or header)
    status = cells.map(_parse_status, na_action="ignore").astype(object)
    table.check_cells(
        header,
        status.isna() & cells.notna(),
        "is not an APOE genotype, such as 3/4, or a count of e4 alleles. Correct it.",
    )
    return status


def _parse_status(cell: str) -> str | None:
    text = re.sub(r"\.0+$", "", cell.casefold())
    if status := STATUS_BY_LABEL.get(normalize_label(text)):
        return status
    # A spreadsheet converts 3/4 to a date. In either order, its month and day are the alleles.
    text = re.sub(r"(19|20)\d\d|[ t]00:00.*", "", text)
    text = re.sub("(feb|mar|apr)[a-z]*", lambda match: ALLELE_BY_MONTH[match[1]], text)
    alleles = re.fullmatch(r"(?:apoe)?[\Weε]*0?([234])[\Weε]*0?([234])\W*", text)
    if not alleles:
        return None
    return CARRIER if "4" in alleles.groups() else NON_CARRIER

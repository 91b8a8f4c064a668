"""Parse dates as days since 1970. The whole column determines the order of day and month."""

import calendar
import re
from collections.abc import Sequence
from datetime import date, timedelta

import numpy as np
import pandas as pd

from fastebm_neuro.exceptions import InputError, format_option
from fastebm_neuro.io.tables.cells import read_numbers, read_texts
from fastebm_neuro.io.tables.table import Table

UNIX_EPOCH = date(1970, 1, 1)
EXCEL_EPOCH = date(1899, 12, 30)
FIRST_UNSHIFTED_DAY = (date(1926, 1, 1) - UNIX_EPOCH).days  # BIDS shifts private dates to before it
# 1982. As a count from 1960 (SAS, Stata) or 1970 (R), it lies in the future.
MIN_EXCEL_SERIAL = 30_000
MIN_YEAR = 1700
MAX_YEAR = 2200
MIN_AGE_YEARS = 18  # determines the century of a two-digit birth year
_DAY_COUNT = re.compile(r"-?\d{1,5}(?:[.,]\d+)?")
_MONTH_NUMBERS = {calendar.month_abbr[number].lower(): number for number in range(1, 13)}
_TIME_OF_DAY = re.compile(r"[t\s,]+\d{1,2}:\d\d.*$")
_YEAR_OR_SERIAL = re.compile(r"(19|20)\d\d|\d{5}")
_ISO_DATE = re.compile(r"([12][0-9]{3})-([0-9]{2})-([0-9]{2})")
_TOKEN = re.compile(r"[0-9]+|[a-z]{3,}")


def read_dates(
    table: Table, header: str, date_order: str | None, *, is_birth: bool = False
) -> np.ndarray:
    """Return days since 1970, shape (n_rows,), with NaN for missing cells.

    `date_order`, "dmy" or "mdy", applies only if both orders fit every cell. With `is_birth`, a
    month or a year alone gives its midpoint.
    """
    codes, cells = pd.factorize(read_texts(table, header).replace("-1", np.nan))

    def create_error(index: int, problem: str) -> InputError:
        return table.create_cell_error(int(np.argmax(codes == index)), header, problem)

    pairs = [_parse_date(cell, is_birth) for cell in cells.tolist()]
    if (None, None) in pairs:
        index = pairs.index((None, None))
        raise create_error(index, _describe_invalid_date(cells[index], header))
    dates_by_order = {"mdy": [pair[0] for pair in pairs], "dmy": [pair[1] for pair in pairs]}
    valid_orders = [order for order, dates in dates_by_order.items() if None not in dates]
    if not valid_orders:
        raise create_error(
            dates_by_order[date_order or "mdy"].index(None),
            "has day and month in the opposite order to other rows. Write dates as 2020-03-31.",
        )
    if is_birth:  # Excel converts 03/1941 to the first of the month
        monthly = [order for order in valid_orders if _are_month_starts(dates_by_order[order])]
        valid_orders = monthly or valid_orders
    if len(valid_orders) == 2 and dates_by_order["mdy"] != dates_by_order["dmy"]:
        if date_order is None:
            raise create_error(
                next(index for index, (mdy, dmy) in enumerate(pairs) if mdy != dmy),
                "may have the day or the month first. Specify "
                f"{format_option('date_order', 'dmy')} or {format_option('date_order', 'mdy')}.",
            )
        valid_orders = [date_order]
    dates = list(filter(None, dates_by_order[valid_orders[0]]))
    if is_birth and _are_month_starts(dates):
        dates = [value.replace(day=15) for value in dates]
    days = [(value - UNIX_EPOCH).days for value in dates]
    return np.array([*days, np.nan])[codes]  # a missing cell has code -1


def read_split_dates(table: Table, headers: list[str]) -> np.ndarray:
    """Return days since 1970 from a year, a month and optionally a day column (default: 15)."""
    year, month, *day = read_numbers(table, headers).T
    table.check_cells(headers[0], year < 1800, "is not a year. Write it with four digits.")
    components = pd.DataFrame({"year": year, "month": month, "day": day[0] if day else 15})
    components = components.where(components["year"] < MAX_YEAR)
    dates = pd.to_datetime(components, errors="coerce")  # missing-value codes such as 99
    return (dates - pd.Timestamp(UNIX_EPOCH)).dt.days.to_numpy(float, na_value=np.nan)


def convert_to_datetime(day_numbers: pd.Series) -> pd.Series:
    """Convert days since 1970, with NaN for a missing date."""
    return pd.Series(day_numbers.to_numpy(float).astype("M8[D]").astype("M8[s]"), day_numbers.index)


def is_date_like(cell: str, has_date_header: bool) -> bool:
    """Whether `cell` parses as a date. A bare number counts only if `has_date_header`."""
    if re.fullmatch(r"[-+]?[\d.,]+", cell) and cell.count(".") != 2:
        return has_date_header and (any(_parse_date(cell)) or bool(_YEAR_OR_SERIAL.fullmatch(cell)))
    has_date_syntax = re.fullmatch(r"\d[\w\s:./,+-]+|[A-Za-z]+\.? \d[\w\s:,]+", cell)
    return bool(has_date_syntax) and any(_parse_date(cell))


def _describe_invalid_date(cell: str, header: str) -> str:
    if not _DAY_COUNT.fullmatch(cell):
        return "is not a date. Write dates as 2020-03-31."
    return (
        "is not a date: a count of days starts in 1960 in SAS and Stata, in 1970 in R and in 1900 "
        "in Excel. Write dates as 2020-03-31, or for days since baseline give "
        f"{format_option('columns', {'days': header})}."
    )


def _are_month_starts(dates: Sequence[date | None]) -> bool:
    return all(value and value.day == 1 for value in dates)


def _parse_date(cell: str, is_birth: bool = False) -> tuple[date | None, date | None]:
    """Return the date with the month first and with the day first; None where that is invalid."""
    text = _TIME_OF_DAY.sub("", cell.lower())
    if match := _ISO_DATE.fullmatch(text):
        iso_date = _create_date(int(match[1]), [int(match[2]), int(match[3])])
        return iso_date, iso_date
    if re.fullmatch(r"\d{5}([.,]\d+)?", text) and (is_birth or int(text[:5]) >= MIN_EXCEL_SERIAL):
        excel_date = EXCEL_EPOCH + timedelta(int(text[:5]))
        return excel_date, excel_date
    if text.startswith("-"):
        return None, None
    if re.fullmatch(r"[12][,. ]\d{3}", text):  # a year with a thousands separator
        text = text[0] + text[2:]
    if re.fullmatch(r"\d{8}", text):
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"

    tokens = _TOKEN.findall(text)
    named_months = [_MONTH_NUMBERS[token[:3]] for token in tokens if token[:3] in _MONTH_NUMBERS]
    numbers = [token for token in tokens if token.isdigit()]
    if not numbers:
        return None, None
    is_year_first = len(numbers[0]) == 4
    year_text = numbers.pop(0 if is_year_first else -1)
    if len(year_text) not in (2, 4):
        return None, None
    month_and_day = named_months + [int(number) for number in numbers]
    if is_birth and len(month_and_day) == 1:
        month_and_day.append(1)
    elif is_birth and not month_and_day and len(year_text) == 4:
        month_and_day = [7, 2]  # the midpoint of the year

    year = _expand_year(int(year_text), is_birth)
    month_first = _create_date(year, month_and_day)
    is_order_unknown = len(numbers) == 2 and not is_year_first
    day_first = _create_date(year, month_and_day[::-1]) if is_order_unknown else month_first
    return month_first, day_first


def _create_date(year: int, month_and_day: list[int]) -> date | None:
    try:
        month, day = month_and_day
        value = date(year, month, day)
    except (ValueError, OverflowError):
        return None
    return value if MIN_YEAR <= value.year <= MAX_YEAR else None


def _expand_year(year: int, is_birth: bool) -> int:
    """Expand a two-digit year to the latest one that is possible today."""
    if year >= 100:
        return year
    latest_year = date.today().year - (MIN_AGE_YEARS if is_birth else 0)
    return latest_year - (latest_year - year) % 100

import pytest

from tests.support.reading import read_cohort


@pytest.fixture
def get_fitted_mask(save_table):
    """A function that reads one table, and returns whether each of its rows is fitted."""

    def get_mask(table, **options):
        return read_cohort(save_table(table), **options).table["in_fit"].tolist()

    return get_mask


@pytest.fixture
def read_study(save_table, tmp_path):
    """A function that adds tables, by name, to one directory, and returns its cohort."""

    def read_tables(tables, **options):
        for name, table in tables.items():
            save_table(table, f"study/{name}.csv")
        return read_cohort(tmp_path / "study", **options)

    return read_tables


@pytest.fixture
def rounded_people(small_cohort):
    """The participants of `small_cohort`, with ages in whole years."""
    return small_cohort.people.assign(age=small_cohort.people["age"].round())


@pytest.fixture
def berkeley_values(small_cohort):
    """The values of `small_cohort`, under headers such as CTX_LH_INSULA_SUVR."""
    values = small_cohort.values.round(3)
    return values.rename(columns=lambda name: name.upper().replace("-", "_") + "_SUVR")

"""Assign roles, such as id, date or QC, to the columns of a table, and decode their cells."""

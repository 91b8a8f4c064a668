"""Parse files into tables of text cells, and cells into numbers and dates."""

"""The steps of each command, from input files to output files."""

"""Read the input files, and read and write the outputs."""

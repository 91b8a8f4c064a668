"""FastEBM. Section numbers in this package refer to the FastEBM paper."""

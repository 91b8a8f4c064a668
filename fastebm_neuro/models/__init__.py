"""Statistical models. They take NumPy arrays and return frozen dataclasses."""

"""Parallel execution, progress bars and interrupt handling."""

"""Atlases: the names, hemispheres and outlines of their parcels."""

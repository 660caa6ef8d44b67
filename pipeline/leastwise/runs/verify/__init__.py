"""Checks a stored run: its files against the manifest, and its results against the data."""

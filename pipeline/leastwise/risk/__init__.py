"""Empirical, expected and structural risk."""

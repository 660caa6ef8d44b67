"""Parses formulas and feature lists, and builds design matrices from rows."""

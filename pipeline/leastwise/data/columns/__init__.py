"""Infers each column's type and conventions from the evidence of all its cells."""

"""Parsers that convert cells to numbers, dates or labels."""

"""Rows that are not observations: blank rows, repeated headers and totals."""

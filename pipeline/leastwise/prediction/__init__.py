"""Predictions from a fitted or a stored model: for new rows, for totals, and for the fitted rows."""

"""Selectors: pure functions that choose the report's sentences, one module for each topic. See `report.message`."""

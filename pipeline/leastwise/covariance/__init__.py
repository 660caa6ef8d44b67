"""Covariance estimators, the selection among them, and the tests that follow from a covariance."""

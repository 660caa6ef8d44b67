"""Estimators and their fitted models: least squares by tall-skinny QR, ridge, GLMs and M-estimators."""

"""What the coefficients mean: contrasts and effects in the data's own units."""

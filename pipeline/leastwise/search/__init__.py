"""Looks for a better model than the requested one: another formula, another penalty or another loss."""

"""Absorbed fixed effects. By Frisch, Waugh and Lovell, the slopes are those of the columns less their own effects."""

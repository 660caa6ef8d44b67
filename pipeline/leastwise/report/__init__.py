"""Renders results as files. `render` lists the writers, `sentences` selects the text, and templates/ words it."""

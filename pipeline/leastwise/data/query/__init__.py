"""Runs a SQL query over files, each of which is read and cleaned first. Only `session` imports DuckDB."""

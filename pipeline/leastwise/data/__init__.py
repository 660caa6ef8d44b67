"""Reads a source into typed columns, with a ledger of every decision. `read` holds the steps in order."""

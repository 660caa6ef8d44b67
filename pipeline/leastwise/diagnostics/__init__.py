"""Diagnostic checks, one module for each topic. `registry.CHECKS` lists them with their policies."""

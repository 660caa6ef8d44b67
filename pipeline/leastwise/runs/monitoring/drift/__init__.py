"""Drift since an earlier run. `compare` calls the steps in order, and docs/archive.md describes the method."""

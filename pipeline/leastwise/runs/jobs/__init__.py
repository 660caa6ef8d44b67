"""Turns a job file or flags into an archived run. The module `run` calls the steps in order."""

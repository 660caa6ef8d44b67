"""The command line. Commands import their dependencies lazily, so that --help is quick."""

from leastwise.cli.main import main

__all__ = ["main"]

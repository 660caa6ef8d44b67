from data.sources.fixtures import read, runner, small_blocks

__all__ = ["read", "runner", "small_blocks"]

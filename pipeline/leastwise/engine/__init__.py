"""The block engine. All row work is `summarize(block)` plus an associative `merge`, on threads or on Dask."""

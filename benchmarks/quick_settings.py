"""The settings that benchmarks share to shorten an analysis."""

# One iteration of each gradient solver: no check, search or drift comparison reads the solver benchmark.
QUICK_SETTINGS = frozendict(sgd_max_iter=1, gd_max_iter=1)

"""The solver comparison. Every solver takes a `Problem` and the settings, and returns a `SolverResult`."""

"""What surrounds one analysis: jobs, the archive, drift from an earlier run, gates and verification."""

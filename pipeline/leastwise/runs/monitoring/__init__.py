"""Monitoring of a job: new rows against a backtest, drift since the baseline, and the gates. See docs/gates.md."""

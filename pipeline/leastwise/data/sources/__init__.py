"""Files, databases and tables in memory, as blocks of raw cells."""

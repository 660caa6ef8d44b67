"""Results for other programs: Excel, Word, LaTeX, CSV and Parquet."""

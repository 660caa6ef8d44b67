"""Run directories, and the archive that contains them."""

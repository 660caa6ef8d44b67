"""Which rows are used, their order and their split. Every model of a run shares them."""

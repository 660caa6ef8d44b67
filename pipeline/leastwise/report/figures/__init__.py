"""Figures, in two steps: `catalogue.list_charts` describes them, and `draw.render_chart` rasterizes one."""

import logging

# Without a handler, Python prints Matplotlib's notices about its font cache to standard error, in every process.
logging.getLogger("matplotlib").addHandler(logging.NullHandler())

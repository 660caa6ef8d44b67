"""The colors and dash patterns of figures."""

# Based on Okabe and Ito's palette, which color-blind readers can distinguish.
BLUE, ORANGE, GREEN, PURPLE, AMBER, SKY = "#14609e", "#c8500a", "#00866a", "#b8609a", "#d99400", "#56b4e9"
TEXT_COLOR, GRAY, GRID_COLOR = "#1d2733", "#66707c", "#e6e9ed"
ACCENT = "accent"  # placeholder for the report's accent color
PALETTE = (ACCENT, ORANGE, GREEN, PURPLE, AMBER, SKY)
SOLID, DASHED, DOTTED = (), (3.5, 2.0), (1.0, 1.6)
DASHES: tuple[tuple[float, ...], ...] = (SOLID, DASHED, DOTTED, (5.0, 1.5, 1.0, 1.5), (7.0, 2.0), (2.0, 1.0))

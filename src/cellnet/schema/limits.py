"""Size limits that the compiler and the runtime both enforce."""

MAX_SCORING_CELLS = 3_000_000  # on a scoring sheet

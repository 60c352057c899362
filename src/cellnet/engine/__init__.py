"""A spreadsheet engine that evaluates blocks of formulas with one pattern at once. It is independent of networks."""

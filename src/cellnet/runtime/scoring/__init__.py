"""Run a table of any length through a workbook's formulas, into a CSV file or onto its scoring sheet."""

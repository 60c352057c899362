"""The .xlsx file format: reading cells, and writing values back while preserving all other content."""

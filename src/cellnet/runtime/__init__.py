"""A compiled workbook in use: prediction, input encoding and batch scoring."""

"""`verify`: compare a workbook with a reference that comes from its source, never from its cells."""

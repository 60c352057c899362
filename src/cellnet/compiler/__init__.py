"""Compile a model to a workbook: allocate cells for its tensors, emit their formulas and write the file."""

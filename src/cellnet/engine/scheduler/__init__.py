"""Dependency analysis, and the incremental evaluation of formula blocks."""

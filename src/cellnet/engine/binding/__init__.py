"""Bind formula templates to closures that evaluate blocks of cells."""

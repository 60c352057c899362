"""Training in numpy, and checkpoint files."""

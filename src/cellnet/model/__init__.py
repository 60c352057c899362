"""A trained model, independent of its source format: its fingerprint, reference outputs and serialization."""

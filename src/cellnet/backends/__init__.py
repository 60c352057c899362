"""Adapters for other calculation engines, which serve as independent checks on cellnet's own."""

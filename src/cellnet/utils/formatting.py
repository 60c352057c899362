"""Format counts and paths for messages."""

from pathlib import PureWindowsPath


def format_count(count: int, noun: str) -> str:
    """Return text such as `1 label` or `1,000 labels`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def strip_directories(path: str) -> str:
    """Return the last component of a POSIX or Windows path."""
    return PureWindowsPath(path).name

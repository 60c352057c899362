"""The exception that cellnet raises for invalid input."""

from collections.abc import Iterable

_MAX_LISTED_CHOICES = 16


class CellnetError(Exception):
    """Invalid input. `message` names the location and the cause; `hint` says how to fix it."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return self.message if self.hint is None else f"{self.message}\nhelp: {self.hint}"


def suggest_choice(name: str, choices: Iterable[str]) -> str:
    """Return a hint for an unknown `name`: the closest match in `choices`, or else a list of them."""
    from difflib import get_close_matches

    by_lower_case = {choice.lower(): choice for choice in choices}
    if matches := get_close_matches(name.lower(), by_lower_case, n=1):
        return f"did you mean `{by_lower_case[matches[0]]}`?"
    if not by_lower_case:
        return "there are none to choose from"
    return f"choose from {format_names(list(by_lower_case.values()), _MAX_LISTED_CHOICES)}"


def format_names(names: list[str], max_count: int) -> str:
    """Return the first `max_count` names, quoted and comma-separated, with an ellipsis if there are more."""
    text = ", ".join(f"`{name}`" for name in names[:max_count])
    return f"{text}, ..." if len(names) > max_count else text

"""Print results as Markdown tables, and count the missed targets."""

from measure import Measurement


def format_duration(result: Measurement | str, factor: float = 1) -> str:
    """Return the time of `result` multiplied by `factor`, or `result` itself if it describes a failure."""
    if isinstance(result, str):
        return result
    seconds = result.seconds * factor
    if seconds < 0.1:
        return f"{seconds * 1000:.2g} ms" if seconds < 0.0995 else "0.1 s"
    return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:,.0f} s"


class Report:
    def __init__(self) -> None:
        self.missed_count = 0

    def start_table(self, title: str, *headers: str) -> None:
        print(f"\n### {title}\n")
        self.print_row(*headers)
        print("|---" * len(headers) + "|")

    def print_row(self, *cells: str) -> None:
        print("| " + " | ".join(cells) + " |", flush=True)

    def check_target(self, text: str, is_met: bool) -> str:
        """Return `text`. Unless `is_met`, mark it and count a missed target."""
        if is_met:
            return text
        self.missed_count += 1
        return f"{text} **missed**"

    def check_ratio(self, value: float, minimum: float = 0, maximum: float = float("inf")) -> str:
        """Format the ratio `value`, whose target is the range from `minimum` to `maximum`."""
        return self.check_target(f"{value:,.0f}x" if value >= 9.95 else f"{value:.2g}x", minimum <= value <= maximum)

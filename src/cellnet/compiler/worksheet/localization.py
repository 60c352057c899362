"""The translated text of a workbook, from localization.toml."""

import tomllib
from functools import cache
from pathlib import Path

from cellnet.model.model import LANGUAGES


@cache
def load_messages() -> dict[str, list[str]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


class Messages:
    """Formats the message with a given key in one language."""

    def __init__(self, language: str) -> None:
        self._language_index = LANGUAGES.index(language)

    def __call__(self, key: str, /, **fields: object) -> str:
        return load_messages()[key][self._language_index].format(**fields)

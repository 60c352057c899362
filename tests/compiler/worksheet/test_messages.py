from string import Formatter

from cellnet.compiler.worksheet.localization import load_messages


def test_every_message_has_all_languages_with_same_fields():
    for key, texts in load_messages().items():
        fields = [sorted(field for _, field, _, _ in Formatter().parse(text) if field) for text in texts]
        assert fields == [fields[0]] * 3, key

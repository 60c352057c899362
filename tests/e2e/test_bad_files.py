"""Every reader rejects empty, truncated and corrupted files, and files of other formats, with one error message."""

import struct
import zipfile
from pathlib import Path

import pytest
from sample_files import SAMPLE_FILES, capture_bytes
from support import run_cli

ONE, TWO, NAN = (struct.pack("<d", number) for number in (1, 2, float("nan")))


def write_opendocument(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")


OLE_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(512)
UNSUPPORTED_CONTENTS = [b"", OLE_FILE, capture_bytes(write_opendocument), bytes(range(256)), b"{}"]


def assert_rejected(sample, content):
    """Return the error message, which must name the file."""
    sample.write_files(content)
    message = run_cli(*sample.arguments, status=2).stderr
    assert message.count("error: ") == 1 and sample.name in message, content[:20]
    return message


def replace_first(sample, old, new):
    assert old in sample.content
    return sample.content.replace(old, new, 1)


@pytest.mark.slow
@pytest.mark.parametrize("reader", SAMPLE_FILES)
def test_reader_rejects_other_formats_and_truncated_file(reader):
    sample = SAMPLE_FILES[reader]
    sample.write_files(sample.content)
    run_cli(*sample.arguments)
    suffix = Path(sample.name).suffix
    other_formats = [other.content for other in SAMPLE_FILES.values() if Path(other.name).suffix != suffix]
    truncated = sample.content[: 9 if suffix == ".csv" else len(sample.content) // 2]
    for content in *UNSUPPORTED_CONTENTS, *other_formats, truncated:
        assert_rejected(sample, content)


@pytest.mark.parametrize(
    ("reader", "old", "new", "expected_message"),
    [
        ("weights", ONE, TWO, "not a complete .npz file"),  # the CRC no longer matches
        ("safetensors", b'"shape":[1,2]', b'"shape":[9,2]', "not a complete .safetensors file"),
        ("safetensors", ONE, NAN, "holds nan at [0]"),
        ("training table", b"38.9", b"3e.9", "t.csv:3: column 1 (size) holds `3e.9`"),
        ("training table", b"38.9", b"38,9", "t.csv:3: this row has 4 fields"),
        ("training table", b"price", b"prize", "did you mean `prize`"),
        ("ONNX", b"Relu", b"Rel0", "Rel0"),
        ("serialized model", b'"columns"', b'"colum0s"', "m.json"),
        ("serialized model", b"]]}", b"],}", "m.json"),
        ("workbook", b"PK\x05\x06", b"PK\x05\x00", "b.xlsx"),
        ("array", b"(6,)", b"(9,)", "not a complete .npy file"),
        ("array", b"'<f8'", b"'<U2'", "not numbers"),
        ("array", ONE, NAN, "holds nan at [0]"),
        ("image", b"IHDR\0\0\0\x1c", b"IHDR\0\0\0\x1d", "not a complete image"),
        ("table", b";house", b';"ouse', "t.csv:3: the quotation marks are unbalanced"),
        ("table", b"kind", b"k1nd", "has no column `kind`"),
        ("sheet", b"PK\x05\x06", b"PK\x05\x00", "t.xlsx"),
    ],
)
def test_reader_rejects_corrupted_file(reader, old, new, expected_message):
    sample = SAMPLE_FILES[reader]
    assert expected_message in assert_rejected(sample, replace_first(sample, old, new))


@pytest.mark.parametrize(
    ("reader", "old", "new"),
    [
        ("weights", b"PK\x03\x04-\0\0\0\0\0\0\0", b"PK\x03\x04-\0\0\0\0\0\x01\0"),  # a timestamp
        ("safetensors", ONE, TWO),
        ("training table", b"38.9", b"3e-9"),
        ("ONNX", b"Relu", b"Tanh"),
        ("serialized model", b'"Ridge"', b'"R1dge"'),
        ("workbook", b"\x08\0\0\0!\0", b"\x08\0\x01\0!\0"),  # a timestamp
        ("array", ONE, TWO),
        ("image", b"IEND\xaeB`\x82", b"IEND\0\0\0\0"),  # the checksum after the last pixel
        ("table", b";38.9", b";3e.9"),  # an invalid value fails only its own row
    ],
)
def test_reader_accepts_harmless_corruption(reader, old, new):
    sample = SAMPLE_FILES[reader]
    sample.write_files(replace_first(sample, old, new))
    run_cli(*sample.arguments, status=0)

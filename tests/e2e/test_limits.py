"""Input that exceeds a limit is rejected in bounded time and memory, and a workbook accesses no external resource."""

import socket
import struct
import subprocess
import sys
import zipfile
import zlib
from xml.sax.saxutils import escape

import pytest
from support import read_parts, write_book, write_book_with_row_xml, write_parts

import cellnet
from cellnet import CellnetError

SHEET = "xl/worksheets/sheet1.xml"
LIMITED_CLI = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from cellnet.cli import main
main()
"""


def run_with_resource_limits(*arguments):
    """Return the error message of a command that must fail within 1 GiB of memory and 20 s of CPU time."""
    if sys.platform != "linux":
        pytest.skip("needs Linux to limit memory")
    result = subprocess.run([sys.executable, "-c", LIMITED_CLI, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 2 and "Traceback" not in result.stderr, result.stderr
    return result.stderr


def edit_part(path, part, edit):
    parts = read_parts(path)
    return write_parts(path, parts | {part: edit(parts[part].decode())})


def write_zip_bomb(path, declared_size=None):
    """Write a workbook whose sheet is 80 MiB of spaces. The archive may declare a false size."""
    parts = read_parts(write_book(path, {})) | {SHEET: b" " * (80 << 20)}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
        archive.getinfo(SHEET).file_size = declared_size or len(parts[SHEET])
    return path


def write_book_with_entities(path, entities):
    rows = '<row><c t="inlineStr"><is><t>&e;</t></is></c></row>'
    return edit_part(write_book_with_row_xml(path, rows), SHEET, lambda xml: f"<!DOCTYPE worksheet [{entities}]>{xml}")


def make_formula_writer(formula, **names):
    return lambda path: write_book(path, {"A1": formula}, names)


NESTED_ENTITIES = "".join(f'<!ENTITY e{n or ""} "' + f"&e{n + 1};" * 10 + '">' for n in range(12))
NESTED_ENTITIES += '<!ENTITY e12 "ha">'
SHARED_FORMULA_ROW = '<row><c><f t="shared" si="0">' + "+".join(["Z1"] * 2500) + "</f></c></row>"
SHARED_REFERENCE_ROW = '<row><c><f t="shared" si="0"/></c></row>'

WORKBOOKS = {
    "zip bomb": (write_zip_bomb, "more than the limit of 200 times its size"),
    "large zip bomb": (lambda path: write_zip_bomb(path, 2**31), "more than the limit of 1 GiB"),
    "zip bomb with false size": (lambda path: write_zip_bomb(path, 1000), "is damaged"),
    "entities": (lambda path: write_book_with_entities(path, NESTED_ENTITIES), "declares a document type"),
    "tags": (
        lambda path: write_book_with_row_xml(path, "<row>" + "<c/>" * 2**24 + "</row>"),
        "limit of 16,777,216 tags",
    ),
    "array results": (
        lambda path: write_book_with_row_xml(path, '<row><c><f t="array" ref="A1:XFD1048576">1</f></c></row>'),
        "fill more than the limit of 16,777,216 cells",
    ),
    "shared formula": (
        lambda path: write_book_with_row_xml(path, SHARED_FORMULA_ROW + SHARED_REFERENCE_ROW * 30_000),
        "limit of 67,108,864 addresses",
    ),
    "array": (make_formula_writer("=_xlfn.SEQUENCE(1000000,16000)"), "the limit is 16,777,216"),
    "joined text": (
        make_formula_writer('=ROWS(_xlfn.SEQUENCE(50000)&REPT("x",30000))'),
        "limit of 134,217,728 characters",
    ),
    "repeated text": (
        make_formula_writer("=ROWS(REPT(_xlfn.SEQUENCE(100000),5000))"),
        "limit of 134,217,728 characters",
    ),
    "nesting": (make_formula_writer("=" + "ABS(" * 5000 + "1" + ")" * 5000), "nested more than 150 levels"),
    "recursion": (make_formula_writer("=f(1)", f="_xlfn.LAMBDA(_xlpm.n,f(_xlpm.n)+f(_xlpm.n))"), "more than 512 deep"),
    "doubling names": (
        make_formula_writer("=n_0", n_40="1", **{f"n_{n}": f"n_{n + 1}+n_{n + 1}" for n in range(40)}),
        "more than 1,000,000 times",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", WORKBOOKS)
def test_recalc_rejects_workbook_that_exceeds_limit(kind):
    write_workbook, expected_message = WORKBOOKS[kind]
    assert expected_message in run_with_resource_limits("recalc", write_workbook("a.xlsx"), "--get", "A1")


@pytest.mark.slow
def test_compile_rejects_spec_that_exceeds_limit(working_directory):
    (working_directory / "a.cellnet").write_text("input 4\ndense 1000000000")
    assert "from 1 to 100,000" in run_with_resource_limits("compile", "a.cellnet")


@pytest.mark.slow
@pytest.mark.parametrize("size", [11_000, 100_000])
def test_recalc_rejects_image_that_exceeds_limit(working_directory, size):
    def encode_chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = b"IHDR" + struct.pack(">IIBBBBB", size, size, 8, 6, 0, 0, 0)
    (working_directory / "a.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + encode_chunk(header) + encode_chunk(b"IDAT" + zlib.compress(bytes(99)))
    )
    book = write_book(working_directory / "a.xlsx", {"A1": 1})
    message = run_with_resource_limits("recalc", book, "--input", "a.png", "--into", "A1:B2")
    assert "limit of 120,000,000 pixels" in message


@pytest.mark.slow
def test_recalc_bounds_memory_of_block_with_large_arrays():
    cells = {f"A{row}": f"=SUM(_xlfn.SEQUENCE(2000,1000,{row}))" for row in range(1, 81)} | {"B1": "=SUM(A:A)+PMT(1)"}
    assert "uses the function PMT" in run_with_resource_limits("recalc", write_book("a.xlsx", cells), "--get", "B1")


@pytest.fixture(params=["file", "server"])
def external_url(request, working_directory):
    """The URL of another workbook, or of a local server that must receive no connection."""
    if request.param == "file":
        yield write_book(working_directory / "other.xlsx", {"A1": 7}).as_uri()
        return
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield f"http://127.0.0.1:{server.getsockname()[1]}/other.xlsx"
        with pytest.raises(BlockingIOError):
            server.accept()


def test_load_rejects_external_entities_and_sheets(working_directory, external_url):
    with pytest.raises(CellnetError, match="declares a document type"):
        cellnet.load(write_book_with_entities("a.xlsx", f'<!ENTITY e SYSTEM "{external_url}">')).get("A1")
    link = f'Target="{external_url}" TargetMode="External"'
    path = edit_part(
        write_book(working_directory / "a.xlsx", {}),
        "xl/_rels/workbook.xml.rels",
        lambda xml: xml.replace(f'Target="/{SHEET}"', link),
    )
    with pytest.raises(CellnetError, match="the sheet `S` is not in this file"):
        cellnet.load(path)


def test_formulas_cannot_access_external_resources_or_run_code(working_directory, external_url):
    directory, _, name = external_url.rpartition("/")
    expected_messages = {
        f"'{directory}/[{name}]S'!A1": "refers to another workbook",
        f"INDIRECT(\"'{directory}/[{name}]S'!A1\")": "refers to another workbook",
        "[1]S!A1": "refers to another workbook",
        f'_xlfn.WEBSERVICE("{external_url}")': "uses the function WEBSERVICE",
        'python|\'-c open("ran","w")\'!A1': "holds a formula that cannot be read",
        "_xlfn._xlws.PY(\"open('ran','w')\",0)": "uses the function PY",
    }
    formulas = [*expected_messages, f'HYPERLINK("{external_url}")']
    rows = "".join(f"<row><c><f>{escape(formula)}</f></c></row>" for formula in formulas)
    book = cellnet.load(write_book_with_row_xml(working_directory / "a.xlsx", rows))
    for row, expected_message in enumerate(expected_messages.values(), 1):
        with pytest.raises(CellnetError, match=expected_message):
            book.get(f"A{row}")
    assert book.get(f"A{len(expected_messages) + 1}") == external_url
    assert not (working_directory / "ran").exists()

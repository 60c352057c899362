"""Mutations of the project's own files either load or raise CellnetError, and never crash.

The runs are seeded and short. For a long run: CELLNET_FUZZ_CASES=100000 pytest tests/fuzz
"""

import ast
import io
import os
import random
import re
import traceback
import zipfile
from contextlib import suppress
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
from PIL import Image
from support import EXAMPLES, ROOT

from cellnet import CellnetError
from cellnet.data.images.reader import read_image
from cellnet.engine.book import Book
from cellnet.engine.functions import FUNCTIONS
from cellnet.formula.parser import parse_formula
from cellnet.frontends.dsl.frontend import parse_spec
from cellnet.xlsx.document import Document

pytestmark = pytest.mark.slow

CASE_COUNT = int(os.environ.get("CELLNET_FUZZ_CASES", 500))
SEED = int(os.environ.get("CELLNET_FUZZ_SEED", 0))

# The corpora are collected from other files, so these limits detect a move or rename that shrinks them.
MIN_SPEC_COUNT = 11
MIN_FORMULA_COUNT = 150

TOKEN = re.compile(r"[\w.$]+|\s+|.", re.S)
NUMBERS = ["0", "1", "2", "-1", "0.5", "300", "1e308", "1e999", "1e-320", "99999999999999999999", "nan", "٣", "²"]
SYMBOLS = [*"()[]{}<>\"'!#$%&*+,-./:;=?@\\^_|~× \t\né😀", "..", "->", "TRUE", '""']
REFERENCES = ["A1", "A2", "A4", "C1", "A1:B3", "B1:B3", "A1:C1"]
ARGUMENTS = [*REFERENCES, "{1,2;3,4}", '{1,"x",TRUE}', '"a"', '""', "", "TRUE", *NUMBERS[:7]]

MAIN_XMLNS = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
RELATIONSHIPS_URI = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
CONSTANT_ROWS = (
    '<row r="1"><c r="A1"><v>1</v></c><c r="B1" t="n"><v>10</v></c><c r="C1" t="e"><v>#DIV/0!</v></c></row>'
    '<row r="2" hidden="1"><c r="A2" t="s"><v>0</v></c><c r="B2" s="0"><v>-2.5</v></c></row>'
    '<row r="3"><c r="A3" t="b"><v>1</v></c><c r="B3" t="d"><v>2024-01-10</v></c></row>'
    '<row><c t="inlineStr"><is><r><t>text</t></r></is></c><c/></row>'
)
FORMULA_ROWS = (
    '<row r="6"><c r="A6"><f t="shared" si="0" ref="A6:B6">A1*rate</f><v>2</v></c><c><f t="shared" si="0"/></c>'
    '<c r="C6" cm="1"><f t="array" ref="C6:C7">B1:B2&amp;"x"</f></c><c r="D6"><f>SUM(Sales[y])</f></c></row>'
)


def build_relationships(**targets):
    entries = (
        f'<Relationship Id="{kind}" Type="{RELATIONSHIPS_URI}/{kind}" Target="{part}"/>'
        for kind, part in targets.items()
    )
    return f"<Relationships>{''.join(entries)}</Relationships>"


def build_workbook_parts(rows):
    merged = '<mergeCells><mergeCell ref="F1:G2"/></mergeCells>'
    return {
        "_rels/.rels": build_relationships(officeDocument="book.xml"),
        "_rels/book.xml.rels": build_relationships(worksheet="sheet.xml", sharedStrings="strings.xml"),
        "_rels/sheet.xml.rels": build_relationships(table="table.xml"),
        "book.xml": f'<workbook {MAIN_XMLNS} xmlns:r="{RELATIONSHIPS_URI}">'
        '<sheets><sheet name="S" r:id="worksheet"/></sheets>'
        '<definedNames><definedName name="rate" localSheetId="0">S!$B$1</definedName></definedNames></workbook>',
        "strings.xml": f"<sst {MAIN_XMLNS}><si><t>2</t></si></sst>",
        "table.xml": f'<table {MAIN_XMLNS} displayName="Sales" ref="A1:B3" headerRowCount="1">'
        '<tableColumns><tableColumn name="x"/><tableColumn name="y"/></tableColumns></table>',
        "sheet.xml": f"<worksheet {MAIN_XMLNS}><sheetData>{CONSTANT_ROWS}{rows}</sheetData>{merged}</worksheet>",
    }


def zip_parts(parts):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in parts.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return buffer.getvalue()


def mutate_text(rng, text, identifiers):
    """Apply one or two mutations: delete or duplicate tokens, insert any token, or replace one with a similar one."""
    tokens = TOKEN.findall(text)
    for _ in range(rng.choice([1, 1, 2])):
        start = rng.randrange(len(tokens) or 1)
        stop, token = start + rng.choice([1, 1, 1, 3, 8]), "".join(tokens[start : start + 1])
        similar_tokens = NUMBERS if token[:1].isdigit() else identifiers if token[:1].isalnum() else SYMBOLS
        match rng.randrange(6):
            case 0:
                del tokens[start:stop]
            case 1:
                tokens[start:start] = tokens[start:stop]
            case 2:
                tokens.insert(start, rng.choice(rng.choice([NUMBERS, SYMBOLS, identifiers])))
            case _:
                tokens[start : start + 1] = [rng.choice(similar_tokens)]
    return "".join(tokens)


def corrupt_bytes(rng, content):
    offset = rng.randrange(len(content))
    replacement = rng.choice([b"", b"\0", b"\xff", rng.randbytes(2)])
    return content[:offset] + replacement + content[offset + rng.choice([1, 2, 999]) :]


def extract_identifiers(texts):
    return sorted({token for text in texts for token in TOKEN.findall(text) if token[0].isalpha()})


def run_fuzzer(generate_case, run_case):
    """Fail if `run_case` raises anything but CellnetError, or if it rejects almost no cases or almost all."""
    rng, crashes, rejected_count = random.Random(SEED), {}, 0
    for _ in range(CASE_COUNT):
        case = generate_case(rng)
        try:
            run_case(case)
        except CellnetError:
            rejected_count += 1
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            crashes.setdefault(f"{Path(frame.filename).name}:{frame.lineno}", f"{error!r:.200} from {case!r}")
    assert not crashes, "\n".join(f"{location} {crash}" for location, crash in crashes.items())
    assert 0.05 < rejected_count / CASE_COUNT < 0.95, f"{rejected_count} of {CASE_COUNT} cases were rejected"


def load_spec_corpus():
    """Return the start of each example spec, without comments."""
    specs = [re.sub(r" *#.*", "", path.read_text("utf-8"))[:600] for path in sorted(EXAMPLES.glob("*.cellnet"))]
    assert len(specs) >= MIN_SPEC_COUNT, f"the spec corpus in {EXAMPLES} has shrunk to {len(specs)}"
    return specs


def load_formula_corpus():
    """Return the distinct formulas, without "=", among the string literals of the engine's tests."""
    modules = [ast.parse(path.read_bytes()) for path in ROOT.glob("tests/engine/**/test_*.py")]
    literals = {node.value for module in modules for node in ast.walk(module) if isinstance(node, ast.Constant)}
    formulas = sorted(text[1:] for text in literals if isinstance(text, str) and re.fullmatch(r"=.{3,}", text))
    assert len(formulas) >= MIN_FORMULA_COUNT, f"the formula corpus in tests/engine has shrunk to {len(formulas)}"
    return formulas


def calculate_formula(text):
    """Calculate `text` in a block of two cells and as an array formula, also in a sweep, and then parse it."""
    rows = (
        f'<row r="8"><c r="E8"><f t="shared" si="0">{escape(text)}</f></c><c r="F8"><f t="shared" si="0"/></c>'
        f'<c r="G8"><f t="array" ref="G8:H9">{escape(text)}</f></c></row>'
    )
    book = Book(Document(zip_parts(build_workbook_parts(rows)), "book"), seed=0)
    with suppress(CellnetError):
        book.get("E8:H9")
        book.sweep({"A1": [3, "a", None]}, "E8:H9")
    parse_formula(text)


def test_parse_spec_never_crashes_on_mutated_specs():
    specs = load_spec_corpus()
    identifiers = extract_identifiers(specs)
    run_fuzzer(
        lambda rng: mutate_text(rng, rng.choice(specs), identifiers), lambda text: parse_spec(text, Path("net.cellnet"))
    )


def test_engine_never_crashes_on_mutated_formulas():
    formulas = load_formula_corpus()
    function_names = sorted(name for name in FUNCTIONS if name.isupper())

    def generate_formula(rng):
        if rng.random() < 0.5:
            return mutate_text(rng, rng.choice(formulas), function_names + ARGUMENTS)
        arguments = [rng.choice(ARGUMENTS if rng.random() < 0.9 else formulas) for _ in range(rng.randint(1, 4))]
        return f"{rng.choice(function_names)}({','.join(arguments)})"

    run_fuzzer(generate_formula, calculate_formula)


@pytest.mark.filterwarnings("ignore:.*saved without a value")
def test_book_never_crashes_on_mutated_parts():
    parts = build_workbook_parts(FORMULA_ROWS)
    identifiers = extract_identifiers(parts.values())

    def generate_mutation(rng):
        """Return a part's name and its mutated XML, or None and a corrupted archive."""
        name = rng.choice([*parts, *["sheet.xml"] * 8, None])
        return name, mutate_text(rng, parts[name], identifiers) if name else corrupt_bytes(rng, zip_parts(parts))

    def calculate_and_save(case):
        name, content = case
        book = Book(Document(zip_parts(parts | {name: content}) if name else content, "book"))
        book.set("A1", 2)
        book.get("A1:D7")
        book.build_parts()

    run_fuzzer(generate_mutation, calculate_and_save)


def test_read_image_never_crashes_on_corrupted_files(working_directory):
    def encode_image(image_format):
        Image.open(EXAMPLES / "digit.png").convert("RGB").resize((8, 8)).save(buffer := io.BytesIO(), image_format)
        return buffer.getvalue()

    def decode_image(content):
        (path := working_directory / "image").write_bytes(content)
        assert read_image(path).ndim == 3

    images = list(map(encode_image, ["PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF", "PPM"]))
    run_fuzzer(lambda rng: corrupt_bytes(rng, rng.choice(images)), decode_image)

"""The table reader: encodings, number formats, dates, booleans and formulas, on every path that reads a table."""

import csv
import datetime
import json
import unicodedata
from contextlib import closing, nullcontext
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import ROOT, compile_spec_text, require_libreoffice, run_cli, write_book

import cellnet
from cellnet.backends.libreoffice import LibreOffice
from cellnet.data import loading
from cellnet.data.tabular.reader import TableReader
from cellnet.frontends.dsl.frontend import parse_spec
from cellnet.utils.reporting import Reporter

TABLES = ROOT / "tests/fixtures/tables"
MARCH_1_2024 = 45352


def read_column(path, name, categorical=False):
    reader = TableReader.open_named(Path(path), [name])
    chunk, (index,) = reader.read_all(), reader.find_columns([name])
    return reader.list_categories(chunk, index) if categorical else reader.parse_numbers(chunk, index).tolist()


def write_column(values, delimiter=",", other_value="7"):
    with Path("t.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("x", "y"), *((value, other_value) for value in values)])
    return "t.csv"


def stream_column(path):
    return [
        value for _, (values,) in TableReader.open_named(Path(path), ["x"]).read_columns([0], [()]) for value in values
    ]


@pytest.mark.parametrize(
    ("file_name", "name", "expected"),
    [
        ("windows-1252.csv", "Stadt", ["Köln", "München", "Zürich"]),
        ("shift-jis.csv", "都市", ["大阪", "札幌", "東京"]),
        ("utf-16.txt", "ville", ["Besançon", "Nîmes", "Orléans"]),
    ],
)
def test_reader_detects_encoding_of_saved_files(file_name, name, expected):
    assert read_column(TABLES / file_name, name, categorical=True) == expected


@pytest.mark.parametrize(
    ("file_name", "name", "expected"),
    [
        ("windows-1252.csv", "Größe", [40.5]),
        ("shift-jis.csv", "気温", [5]),
        ("money.csv", "income", [12000, 12850]),
        ("money.csv", "rate", [0.06, 0.0625]),
        ("money.csv", "profit", [1500.5, 0, -1202.25]),
        ("dates.csv", "iso", list(range(MARCH_1_2024, MARCH_1_2024 + 24))),
        ("dates.csv", "day_first", list(range(MARCH_1_2024, MARCH_1_2024 + 24))),
        ("formula-column.xlsx", "profit", [60]),
    ],
)
def test_reader_parses_numbers_of_saved_files(file_name, name, expected):
    assert read_column(TABLES / file_name, name)[: len(expected)] == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        *(("cp1252", word) for word in ("Genève", "España", "Tromsø", "£ 5 a", "it’s")),
        *(("cp932", "男 女"), ("cp1250", "Łódź"), ("cp1251", "Москва"), ("cp949", "서울")),
        *(("utf-8", "Ã©"), ("utf-16-le", "plain"), ("utf-16", "東京")),
    ],
)
def test_reader_detects_encoding_from_last_row(encoding, word):
    Path("t.csv").write_bytes(("x,y\n" + "a,1\n" * 20_000 + f"{word},2\n").encode(encoding))
    assert set(read_column("t.csv", "x", categorical=True)) == {"a", word}


@pytest.mark.parametrize(
    ("values", "delimiter", "expected"),
    [
        (["-$5", "$-5", "($5)", "$(5)", "(5)", "5-", "−5", "-5 USD"], ",", [-5] * 8),
        (["£1,200", "¥12,000", "12.000 €", "R$ 7", "１２円", "CHF 1'000"], ";", [1200, 12000, 12000, 7, 12, 1000]),
        (["1.234,50 €", "5,- €", "-   €"], ";", [1234.5, 5, 0]),
        (["$3.459", "$3.45"], ",", [3.459, 3.45]),
        (["6.1%", "(2.5%)", "7 %"], ",", [0.061, -0.025, 0.07]),
        (["12,000", "1,234,567", "1,23,456"], ",", [12000, 1234567, 123456]),
        (["12,000", "950.5"], ",", [12000, 950.5]),
        (["16.100", "129", "0.5"], "\t", [16.1, 129, 0.5]),
        (["16.100", "2.250"], "\t", [16.1, 2.25]),
        (["1.125", "2"], ",", [1.125, 2]),
        (["(5)", "-", "3"], ",", [-5, 0, 3]),
        (["5", "-", "-   "], ",", [5, None, 0]),
        (["TRUE", "false"], ",", [1, 0]),
        (
            ["(5", "--5", "5 5", "1,2,3", "$", "5²", "30/30/2024"],
            ",",
            ["(5", "--5", "5 5", "1,2,3", "$", "5²", "30/30/2024"],
        ),
        (["1 Mar 2024", "01-Mar-24", "March 1, 2024", "Fri, 1 Mar 2024", "01.03.2024"], ",", [MARCH_1_2024] * 5),
        (["2024/3/1", "2024年3月1日", "2024-03", "Mar 2024"], ",", [MARCH_1_2024] * 4),
        (["2024-03-01T18:00:00Z", "2024-03-01 18:00:00+02:00", "Mar 1 2024 6:00 PM"], ",", [MARCH_1_2024 + 0.75] * 3),
        (["3/1/2024", "3/13/2024"], ",", [MARCH_1_2024, MARCH_1_2024 + 12]),
        (["1900-01-01", "1900-03-01", "06:00", "12:00 AM"], ",", [1, 61, 0.25, 0]),
    ],
)
def test_reader_parses_formatted_values(values, delimiter, expected):
    assert read_column(write_column(values, delimiter), "x") == expected


@pytest.mark.parametrize(
    ("values", "delimiter", "expected_message"),
    [
        (["129", "16.100"], ",", r"t.csv:3: column 1 \(x\) holds `16.100`, which may be a decimal or thousands"),
        (["129", "16,100"], ";", "decimal or thousands"),
        (["129", "16.125"], "\t", "decimal or thousands"),
        (["1/1/2024", "1/3/2024"], ",", r"(?s)t.csv:3: column 1 \(x\) holds `1/3/2024`.*month-first.*2024-03-01"),
        (["13/1/2024", "1/13/2024"], ",", "mixes day-first and month-first"),
    ],
)
def test_reader_rejects_ambiguous_values(values, delimiter, expected_message):
    with pytest.raises(cellnet.CellnetError, match=expected_message):
        read_column(write_column(values, delimiter), "x")


def test_table_statement_rejects_ambiguous_thousands():
    with pytest.raises(cellnet.CellnetError, match=r"thousands.tsv:3: column 2 \(income\) holds `16.100`"):
        parse_spec('table "thousands.tsv"\ntarget score\ndense 1', TABLES / "net.cellnet")


def test_streaming_resolves_formats_from_later_chunks(monkeypatch):
    monkeypatch.setattr("cellnet.data.tabular.reader._CHUNK_FIELDS", 4)
    assert stream_column(write_column(["1/3/2024"] * 5 + ["13/3/2024"]))[0] == MARCH_1_2024
    assert stream_column(write_column(["1.200"] * 5 + ["1.200.000"]))[0] == 1200
    assert stream_column(write_column(["-"] * 5 + ["$5"]))[0] == 0
    with pytest.raises(cellnet.CellnetError, match=r"t.csv:2: .* decimal or thousands"):
        stream_column(write_column(["16.100"] * 5 + ["129"]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("k,x\na,1\nb,2\nTotal,3", [1, 2]),
        ("k,x\na,1\nb,2\nTotal,4", [1, 2, 4]),
        ("k,x\n,(kg)\na,1\nk,x\nb,2", [1, 2]),
        ("```csv\nk,x\na,1\n```", [1]),
    ],
)
def test_reader_skips_rows_that_are_not_records(text, expected):
    Path("t.csv").write_text(text)
    assert read_column("t.csv", "x") == expected


def test_reader_calculates_formulas_and_array_formulas():
    cells = {"A1": "a", "B1": "b", "C1": "c", "D1": "d", "A2": 1, "A3": 2, "B2:B3": "{=A2:A3*Other!A1}", "B3": 0}
    write_book("t.xlsx", cells | {"C2": "=B2+1", "C3": "=B3+1", "D2": "=[1]Sheet1!A1", "Other!A1": 10})
    assert (read_column("t.xlsx", "b"), read_column("t.xlsx", "c")) == ([10, 20], [11, 21])
    with pytest.raises(cellnet.CellnetError, match=r"t.xlsx:2: column 4 \(d\) has a formula that cannot be calculated"):
        read_column("t.xlsx", "d")


@pytest.mark.parametrize("epoch", [datetime.datetime(1899, 12, 30), datetime.datetime(1904, 1, 1)])
def test_reader_converts_workbook_dates_to_serials(epoch):
    workbook = openpyxl.Workbook()
    workbook.epoch = epoch
    for value in "x", datetime.date(2024, 3, 1), datetime.datetime(2024, 3, 1, 6), "=A2+2":
        workbook.active.append([value])
    workbook.active["A4"].number_format = "yyyy-mm-dd"
    workbook.save("t.xlsx")
    assert read_column("t.xlsx", "x") == [MARCH_1_2024, MARCH_1_2024 + 0.25, MARCH_1_2024 + 2]


@pytest.mark.parametrize(
    "text",
    [
        "a,b,kind,note\n1,2,cat,\n",
        "Pets,,,\n,1,2,cat\n",
        "x2,x1,label\n(m),(kg),\n2,1,cat",
        "Pets of the town\n1 2 cat",
    ],
)
def test_positional_tables_ignore_margins_titles_and_units(working_directory, text):
    Path("t.csv").write_text(text)
    data = loading.load_training_data(
        "t.csv", working_directory, parse_spec("input 2\ndense 2\nlabels cat dog", working_directory / "n").network
    )
    assert (data.inputs.tolist(), data.targets.tolist()) == ([[1, 2]], [[1, 0]])


@pytest.mark.slow
def test_positional_tables_use_the_same_formats(working_directory):
    text = 'x3;x2;x1;label\nTRUE;01.03.2024;"1.200 €";thé\nFALSE;02.03.2024;(5,5);café\n'
    Path("t.csv").write_bytes(text.encode("cp1252"))
    expected = [[1200, MARCH_1_2024, 1], [-5.5, MARCH_1_2024 + 1, 0]]
    data = loading.load_training_data(
        "t.csv", working_directory, parse_spec("input 3\ndense 2\nlabels café thé", working_directory / "n").network
    )
    assert (data.inputs.tolist(), data.targets.tolist()) == (expected, [[0, 1], [1, 0]])
    path = compile_spec_text(working_directory, "input 3\ndense 1 weights=[[1, 2, 4]]")
    results = json.loads(run_cli("recalc", path, "--input", "t.csv", "--json").stdout)["results"]
    run_cli("recalc", path, "--input", "t.csv", "-o", "scored.csv")
    scored = pd.read_csv("scored.csv", sep=";", decimal=",")
    assert [result["output"][0] for result in results] == scored.prediction.tolist() == [91908, 90700.5]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("t.csv", b"x1\n2\n", b"x1,prediction,status\r\n2,6,OK\r\n"),
        ("t.tsv", b"id\tx1\na\t2\n", b"id,x1,prediction,status\r\na,2,6,OK\r\n"),
        ("t.csv", "id,x1\né,2\n".encode(), "\ufeffid,x1,prediction,status\r\né,2,6,OK\r\n".encode()),
        ("t.txt", "id\tx1\né\t0,5\n".encode("utf-16"), "\ufeffid;x1;prediction;status\r\né;0,5;1,5;OK\r\n".encode()),
    ],
)
def test_scored_csv_has_delimiter_and_encoding_for_excel(working_directory, name, content, expected):
    Path(name).write_bytes(content)
    run_cli(
        "recalc",
        compile_spec_text(working_directory, "input 1\ndense 1 weights=[[3]]"),
        "--input",
        name,
        "-o",
        "scored.csv",
    )
    assert Path("scored.csv").read_bytes() == expected


CUSTOMERS = pd.DataFrame(
    {
        "région": ["Zürich", "Köln"] * 12,
        "joined": pd.date_range("2024-03-01", periods=24),
        "active": [True, True, False] * 8,
        "member": [True, False, False, False] * 6,
        "tier": ["true", "false", "maybe"] * 8,
        "spend": np.arange(24.0) ** 2,
    }
)


@pytest.fixture(scope="module")
def customers_path(tmp_path_factory):
    """A model trained on a file with decomposed accents."""
    directory = tmp_path_factory.mktemp("customers")
    (directory / "t.csv").write_bytes(unicodedata.normalize("NFD", CUSTOMERS.to_csv(index=False)).encode())
    columns = "category région\nnumber joined active\ncategory member tier\ntarget spend"
    return compile_spec_text(directory, f'table "t.csv"\n{columns}\ndense 1\ntrain validation=0 epochs=3')


@pytest.mark.slow
def test_predict_reads_data_frames_like_files(customers_path):
    book = cellnet.load(customers_path)
    cells = CUSTOMERS.drop(columns="spend").assign(joined=MARCH_1_2024 + np.arange(24), active=1.0 * CUSTOMERS.active)
    expected = book.sweep({"input": cells.to_numpy(object)}, "output").tolist()
    decomposed = unicodedata.normalize("NFD", "région")
    for frame in (
        CUSTOMERS,
        CUSTOMERS.assign(joined=CUSTOMERS.joined.astype("datetime64[ns]")),
        CUSTOMERS.assign(joined=CUSTOMERS.joined.dt.tz_localize("UTC")),
        CUSTOMERS.assign(joined=CUSTOMERS.joined.dt.date),
        CUSTOMERS.astype(str),
        CUSTOMERS.assign(région=CUSTOMERS.région.str.normalize("NFD")).rename(columns={"région": decomposed}),
        CUSTOMERS.to_dict("records"),
    ):
        assert book.predict(frame).ravel().tolist() == pytest.approx(expected, rel=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["cellnet", "libreoffice"])
def test_sheets_accept_boolean_cells(customers_path, engine):
    book = cellnet.load(customers_path)
    records = [
        ["Köln", MARCH_1_2024, *values] for values in ([1, True, "true"], [0, False, "false"], [1, True, "maybe"])
    ]
    expected = book.predict(records).ravel().tolist()
    cell_rows = [
        ["Köln", MARCH_1_2024, *values] for values in ([True, "true", True], [False, 0, False], [None, 1, "maybe"])
    ]
    if engine == "libreoffice":
        require_libreoffice()
    area = book.get_area("rows_input")
    book.set(area._replace(bottom=area.top + 2), cell_rows)
    book.set("input", cell_rows[1])
    book.save("edited.xlsx")
    with (
        closing(LibreOffice(Path("edited.xlsx"), Reporter())) if engine == "libreoffice" else nullcontext(book) as sheet
    ):
        statuses, outputs = (
            sheet.get(book.get_area(name)).ravel()[:3].tolist() for name in ("rows_status", "rows_output")
        )
        assert sheet.get(book.get_area("output")) == pytest.approx(expected[1])
    assert statuses == ["OK", "OK", "OK, but filled in: active"] and outputs == pytest.approx(expected)


@pytest.mark.slow
def test_date_column_is_displayed_as_dates(customers_path):
    book, workbook = cellnet.load(customers_path), openpyxl.load_workbook(customers_path)
    form, rows = book.get_area("input"), book.get_area("rows_input")
    assert workbook[form.sheet].cell(form.top + 1, form.left).value.strftime("%Y-%m") == "2024-03"
    assert workbook[rows.sheet].cell(rows.bottom, rows.left + 1).number_format == "yyyy-mm-dd"


@pytest.mark.slow
def test_verify_passes_with_dates_and_booleans(customers_path):
    run_cli("verify", customers_path)
    run_cli("verify", customers_path, "--data", customers_path.with_name("t.csv"))

"""Table models: training, the form, the scoring sheet, and scoring files."""

import csv
import io
import json
import re
import tracemalloc
from contextlib import closing, nullcontext
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import plain
import pytest
from openpyxl.formula.translate import Translator
from support import EXAMPLES, compile_spec_text, copy_with_edits, require_libreoffice, run_cli

import cellnet
from cellnet.backends.libreoffice import LibreOffice
from cellnet.frontends import load_model, open_model
from cellnet.frontends.dsl.frontend import parse_spec
from cellnet.frontends.dsl.weights import create_training_plan
from cellnet.training.trainer import train_network
from cellnet.utils.reporting import Reporter

pytestmark = pytest.mark.slow

PENGUINS, CARS = (pd.read_csv(EXAMPLES / f"{name}.csv") for name in ("penguins", "cars"))
VALID_RECORD = ["Dream", 45, 18, 195, 3800, "male"]
parametrize_engines = pytest.mark.parametrize("engine", ["cellnet", "libreoffice"])


def open_engine(book, engine):
    if engine == "cellnet":
        return nullcontext(book)
    require_libreoffice()
    return closing(LibreOffice(book.path, Reporter()))


def create_record(**values):
    return [values.get(name, value) for name, value in zip(PENGUINS.columns, VALID_RECORD, strict=False)]


def test_preprocessing_is_fitted_on_training_split(example):
    model = load_model(example("cars").with_suffix(".cellnet"))
    splits, weights = model.splits, model.weights
    assert [len(split.inputs) for split in splits[:3]] == [279, 59, 60]
    assert splits.skipped_row_count == CARS.mpg.isna().sum()
    train_frame = pd.DataFrame(splits.train.inputs[:, :6], columns=CARS.columns[1:7])
    imputed = train_frame.fillna(train_frame.median())
    numbers = (CARS[train_frame.columns].fillna(train_frame.median()) - imputed.mean()) / imputed.std(ddof=0)
    layers = [
        (weights[f"dense{n}.weights"], weights[f"dense{n}.bias"], activation)
        for n, activation in ((1, "tanh"), (2, "linear"))
    ]
    scaled = plain.run_forward_pass(np.hstack([numbers, pd.get_dummies(CARS.origin)]).astype(float), layers)
    expected = scaled * splits.train.targets.std() + splits.train.targets.mean()
    assert cellnet.load(example("cars")).predict(CARS) == pytest.approx(expected, rel=1e-3)  # statistics have 4 digits


def test_train_reports_metrics_of_test_split(example):
    model = open_model(example("cars").with_suffix(".cellnet"))
    train, validation, test = (set(map(bytes, np.hstack([split.inputs, split.targets]))) for split in model.splits[:3])
    assert not test & (train | validation) and not train & validation
    cells = model.network.input.to_cell_values(model.splits.test.inputs)
    error = abs(cellnet.load(example("cars")).predict(cells) - model.splits.test.targets).mean()
    assert f"off by {error:.4g} on average on its 60 test samples" in run_cli("train", model.source_path).stdout
    assert error < 2.5


def test_training_stops_early_and_keeps_its_best_epoch(working_directory):
    random = np.random.default_rng(0)
    pd.DataFrame(random.normal(size=(100, 9)), columns=list("abcdefghy")).to_csv("noise.csv", index=False)
    plan = create_training_plan(
        parse_spec('table "noise.csv"\ntarget y\ndense 50 relu\ndense 1\ntrain patience=5', working_directory / "n")
    )
    messages = []
    weights = train_network(plan, 0.005, lambda step, total, message: messages.append(message))
    losses = [float(message.rpartition(" ")[2]) for message in messages[:-1]]
    assert len(messages) == np.argmin(losses) + 1 + 5 < plan.epoch_count / 10
    layers = [
        (weights[f"dense{n}.weights"], weights[f"dense{n}.bias"], activation)
        for n, activation in ((1, "relu"), (2, "linear"))
    ]
    statistics = np.array([[feature.mean, feature.std] for feature in plan.network.input.features])
    errors = (
        plain.run_forward_pass((plan.validation_data.inputs - statistics[:, 0]) / statistics[:, 1], layers)
        - plan.validation_data.targets
    )
    assert (errors**2).mean() / 2 == pytest.approx(min(losses), abs=1e-4)


RECORDS_AND_STATUSES = [
    (VALID_RECORD, "OK"),
    ([None] * 6, ""),
    (create_record(sex=None), "OK, but filled in: sex"),
    (create_record(body_mass_g=" "), "OK, but filled in: body_mass_g"),
    (create_record(body_mass_g=9000, sex=None), "Outside the training range: body_mass_g (+1)"),
    (create_record(body_mass_g="3800"), "No prediction, not a number: body_mass_g"),
    (create_record(bill_depth_mm="n/a", body_mass_g=1), "No prediction, not a number: bill_depth_mm (+1)"),
    *(
        (create_record(island=name), "No prediction, unknown category: island")
        for name in ("dream", "Dr*", "Drea?", "Dream ", 1)
    ),
]


@parametrize_engines
def test_each_row_has_status_and_only_valid_rows_have_prediction(example, engine):
    book = cellnet.load(example("penguins"))
    area = book.get_area("rows_input")
    with open_engine(book, engine) as backend:
        backend.set(
            area._replace(bottom=area.top + len(RECORDS_AND_STATUSES) - 1), [row for row, _ in RECORDS_AND_STATUSES]
        )
        statuses, predictions, outputs = (
            backend.get(book.get_area(f"rows_{n}")) for n in ("status", "prediction", "output")
        )
        form_results = backend.sweep_many(
            {book.get_area("input"): [row for row, _ in RECORDS_AND_STATUSES[2:]]},
            list(map(book.get_area, ["status", "prediction"])),
        )
    expected = [status for _, status in RECORDS_AND_STATUSES] + [""] * (200 - len(RECORDS_AND_STATUSES))
    assert statuses.ravel().tolist() == expected and form_results[0].tolist() == expected[2 : len(RECORDS_AND_STATUSES)]
    is_valid = [status.startswith("O") for status in expected]
    assert (predictions.ravel() != "").tolist() == (outputs != "").any(axis=1).tolist() == is_valid
    assert (form_results[1] != "?").tolist() == is_valid[2 : len(RECORDS_AND_STATUSES)]


def test_error_value_affects_only_its_row(example):
    book = cellnet.load(example("penguins"))
    book.set(
        "Score!A8:F10",
        [
            create_record(island=cellnet.CellError.NA),
            create_record(bill_length_mm=cellnet.CellError.DIV0),
            VALID_RECORD,
        ],
    )
    assert [status[-12:] for status in book.get("rows_status")[:3, 0]] == ["gory: island", "ll_length_mm", "OK"]
    assert [book.get(f"results_{name}") for name in ("rows", "predicted", "refused")] == [3, 1, 2]


def test_missing_value_is_rejected_without_imputation(working_directory):
    PENGUINS.dropna().to_csv("p.csv", index=False)
    text = 'table "p.csv" missing=refuse\nnumber body_mass_g\ncategory species\ntarget sex\ndense 1 sigmoid\ntrain'
    book = cellnet.load(compile_spec_text(working_directory, text))
    actual = book.sweep_many(
        {"input": [[None, "Adelie"], [3000, None], [3000, "Adelie"], [4600, "Adelie"]]}, ["status", "prediction"]
    )
    assert actual[0][:2].tolist() == ["No prediction, missing: body_mass_g", "No prediction, missing: species"]
    assert actual[1].tolist() == ["?", "?", "female", "male"]
    run_cli("verify", book.path)
    PENGUINS.to_csv("p.csv", index=False)
    assert "p.csv:5: column 5 (body_mass_g) is missing" in run_cli("compile", "net.cellnet", status=2).stderr


@pytest.mark.parametrize("name", ["penguins", "cars"])
def test_effect_equals_difference_from_baseline(example, name):
    book = cellnet.load(example(name))
    record = book.get("input").ravel()
    baseline = book.get(f"Columns!E6:E{5 + len(record)}").ravel()
    (current,), varied = (
        book.predict([record]),
        book.predict(np.where(np.eye(len(record), dtype=bool), baseline, record)),
    )
    assert book.get("effects").ravel() == pytest.approx((current - varied)[:, current.argmax()], abs=1e-12)
    assert abs(book.get("effects")).max() > 0.01


def test_verify_passes_with_formulas_engine(example):
    run_cli("compile", example("penguins").with_suffix(".cellnet"), "--rows", 1)
    assert "1 of 1 equal numpy" in run_cli("verify", "penguins.xlsx", "--engine", "formulas", "--limit", 1).stdout


def test_categories_have_drop_downs(example):
    sheet = openpyxl.load_workbook(example("penguins"))["Form"]
    lists = {
        str(v.sqref): cellnet.load(example("penguins")).get(v.formula1) for v in sheet.data_validations.dataValidation
    }
    assert {cell: choices.ravel().tolist() for cell, choices in lists.items()} == {
        "B8": ["Biscoe", "Dream", "Torgersen"],
        "B13": ["female", "male"],
    }


@pytest.mark.parametrize("rows", [1, 3])
def test_scoring_rows_can_be_filled_down(example, working_directory, rows):
    run_cli("compile", example("penguins").with_suffix(".cellnet"), "--rows", rows)
    workbook = openpyxl.load_workbook("penguins.xlsx")
    sheet, last = workbook["Score"], 7 + rows
    for cell in sheet[last]:
        if cell.data_type == "f":
            sheet.cell(last + 5, cell.column, Translator(cell.value, cell.coordinate).translate_formula(row_delta=5))
    workbook.save("longer.xlsx")
    book = cellnet.load("longer.xlsx")
    book.set(f"Score!A{last + 5}:F{last + 5}", VALID_RECORD)
    assert book.get(f"Score!I{last + 5}:K{last + 5}") == pytest.approx(book.predict([VALID_RECORD]), abs=1e-12)
    assert (book.get("results_predicted"), book.get("rows_warning")) == (1, "")
    book.set(f"Score!A{last + 6}:F{last + 6}", VALID_RECORD)
    assert "below the last row" in book.get("rows_warning")


def test_columns_pasted_in_another_order_get_no_prediction(example):
    book = cellnet.load(example("penguins"))
    book.set("Score!A7:F8", [[name.upper() + " " for name in PENGUINS.columns[:6]], VALID_RECORD])
    assert book.get("rows_status")[0, 0] == "OK"
    book.set("Score!B7:C7", ["bill_depth_mm", "bill_length_mm"])
    assert (
        book.get("rows_status")[0, 0] == "No prediction, the headers differ" and book.get("rows_prediction")[0, 0] == ""
    )


def test_recalc_resizes_scoring_sheet_and_updates_metrics(example):
    table = PENGUINS.assign(
        species=PENGUINS.species.shift(9, fill_value="Gentoo"), ring=[f"00{n}" for n in PENGUINS.index]
    )
    table[table.columns[::-1]].to_csv("rows.csv", index=False)
    run_cli("recalc", example("penguins"), "--input", "rows.csv", "-o", "scored.xlsx")
    saved = pd.read_excel("scored.xlsx", "Score", engine="openpyxl", header=6, dtype={"ring": str})
    predicted = np.array(["Adelie", "Chinstrap", "Gentoo"])[cellnet.load(example("penguins")).predict(table).argmax(1)]
    assert (saved.Prediction.tolist(), saved.ring.tolist()) == (predicted.tolist(), table.ring.tolist())
    book = cellnet.load("scored.xlsx")
    assert book.get("results_accuracy") == pytest.approx((predicted == table.species).mean())
    assert np.array_equal(book.get("results_confusion"), pd.crosstab(table.species, predicted))
    assert "A8:A351" in [
        str(v.sqref) for v in openpyxl.load_workbook("scored.xlsx")["Score"].data_validations.dataValidation
    ]
    run_cli("verify", "scored.xlsx", "--source", example("penguins").with_suffix(".cellnet"))

    PENGUINS[:2].to_csv("rows.csv", index=False)
    run_cli("recalc", "scored.xlsx", "--input", "rows.csv", "-o", "scored.xlsx")
    saved = pd.read_excel("scored.xlsx", "Score", engine="openpyxl", header=6)
    assert saved.Prediction.notna().sum() == 2 and "ring" not in saved


def test_regression_metrics_update_after_resizing_single_row(example):
    run_cli("compile", example("cars").with_suffix(".cellnet"), "--rows", 1)
    run_cli("recalc", "cars.xlsx", "--input", EXAMPLES / "cars.csv", "-o", "scored.xlsx")
    book = cellnet.load("scored.xlsx")
    errors = (book.predict(CARS).ravel() - CARS.mpg).dropna()
    assert book.get("results_mean_error") == pytest.approx(errors.abs().mean())
    assert book.get("results_rms_error") == pytest.approx(np.sqrt((errors**2).mean()))


def test_rows_beyond_cell_limit_are_rejected(example, monkeypatch):
    monkeypatch.setattr("cellnet.runtime.scoring.sheet_writer.MAX_SCORING_CELLS", 15_000)
    message = run_cli(
        "recalc", example("penguins"), "--input", EXAMPLES / "penguins.csv", "-o", "s.xlsx", status=2
    ).stderr
    assert "has more rows than" in message and not Path("s.xlsx").exists()
    assert (
        "the limit is 3,000,000"
        in run_cli("compile", example("cars").with_suffix(".cellnet"), "--rows", 10**6, status=2).stderr
    )


def test_check_and_verify_fail_after_edit(example, working_directory):
    assert cellnet.load(example("cars")).get("check") == "PASS"
    assert cellnet.load(copy_with_edits(example("cars"), "edited.xlsx", dense2_bias=0.5)).get("check") == "FAIL"
    copy_with_edits(example("cars"), "edited.xlsx", rows_output=7)
    report = run_cli("verify", "edited.xlsx", "--source", example("cars").with_suffix(".cellnet"), status=1).stdout
    assert "the scoring sheet differs: Score!I8 is 7" in report


def test_lock_leaves_only_inputs_editable(example):
    run_cli("compile", example("penguins").with_suffix(".cellnet"), "--lock", "--rows", 2)
    workbook = openpyxl.load_workbook("penguins.xlsx")
    assert all(sheet.protection.sheet for sheet in workbook)
    unlocked = {f"{s.title}!{c.coordinate}" for s in workbook for row in s for c in row if not c.protection.locked}
    assert unlocked == {f"Form!B{row}" for row in range(8, 14)} | {
        f"Score!{c}{row}" for c in "ABCDEFG" for row in (7, 8, 9)
    }


@pytest.mark.parametrize(
    "text",
    [
        "input 3 range=0..9\ndense 4 gelu\ndense 1",
        "input 4x5\ndeskew\ndense 3 softmax",
        "input 4x5\nconv 2 2 relu\nmaxpool 2\ndense 2",
    ],
)
@pytest.mark.filterwarnings("ignore:the network is untrained")
def test_any_network_can_have_a_scoring_sheet(working_directory, text):
    Path("net.cellnet").write_text(text)
    book = cellnet.load(cellnet.compile("net.cellnet", rows=4))
    x = np.random.default_rng(0).random((4, book.get_area("input").size))
    book.set("rows_input", x)
    assert book.get("rows_output") == pytest.approx(book.predict(x), abs=1e-12) and book.get("check") == "PASS"
    book.set("Score!B8:B9", [None, "x"])
    missing = "OK" if "4x5" in text else "No prediction, missing: x2"
    assert book.get("rows_status")[0, 0] == missing and "not a number" in book.get("rows_status")[1, 0]


def score_file(book, content, name="rows.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    run_cli("recalc", book, "--input", name, "-o", "scored.csv")
    text = Path("scored.csv").read_text(encoding="utf-8-sig")
    return list(csv.DictReader(io.StringIO(text), delimiter=max("\t;,", key=text.partition("\n")[0].count)))


def to_workbook_bytes(frame):
    with pd.ExcelWriter(buffer := io.BytesIO(), engine="openpyxl") as writer:
        pd.DataFrame([["Notes"]]).to_excel(writer, sheet_name="Read me")
        frame.to_excel(writer, startrow=3, startcol=2, index=False)
    return buffer.getvalue()


SAMPLE_FRAME = PENGUINS[:12]
DIALECTS = {
    "semicolons": SAMPLE_FRAME.to_csv(index=False, sep=";", decimal=","),
    "tabs": SAMPLE_FRAME.to_csv(index=False, sep="\t", na_rep="#N/A", lineterminator="\r"),
    "quoted commas": SAMPLE_FRAME.to_csv(index=False, decimal=",", na_rep="null"),
    "Excel": "\ufeffsep=,\r\nPenguins,2027\r\n,,\r\n" + SAMPLE_FRAME.to_csv(index=False).replace("\n", "\r\n,,\r\n"),
    "reordered": SAMPLE_FRAME[SAMPLE_FRAME.columns[::-1]]
    .rename(columns=lambda name: f" {name.title().replace('_', ' ')} ")
    .to_csv(),
    "spaces": SAMPLE_FRAME.to_csv(index=False, na_rep="?").replace(",", " , "),
    "thousands": SAMPLE_FRAME.assign(body_mass_g=SAMPLE_FRAME.body_mass_g.map("{:,.1f}".format)).to_csv(index=False),
    "workbook": to_workbook_bytes(SAMPLE_FRAME),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_recalc_reads_table_dialects(example, working_directory, dialect):
    name = "rows.xlsx" if dialect == "workbook" else "rows.csv"
    rows = score_file(example("penguins"), DIALECTS[dialect], name)
    actual = [float(row["score Gentoo"].replace(",", ".")) for row in rows]
    assert actual == pytest.approx(cellnet.load(example("penguins")).predict(SAMPLE_FRAME)[:, 2], rel=1e-12)
    Path("clean.csv").write_text(SAMPLE_FRAME.to_csv(index=False))
    text = (
        "table {}\nnumber bill_length_mm body_mass_g\ncategory sex\ntarget bill_depth_mm\ndense 1\ntrain validation=0"
    )
    parsed, clean = (
        parse_spec(text.format(file), working_directory / "net").splits.train for file in (name, "clean.csv")
    )
    assert np.array_equal(parsed.inputs, clean.inputs, True) and np.array_equal(parsed.targets, clean.targets)


HEADER = ",".join(PENGUINS.columns[:6])


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "rows.csv is empty"),
        ("a,b\n1,2", "has no header with a column `island`"),
        (HEADER.replace("sex", "gender"), "rows.csv:1: the header has no column `sex`"),
        (HEADER + ",Sex,SEX\n".replace(",Sex", ",sex"), "several columns `sex`"),
        (HEADER + '\nDream,45,18,195,"3,800",male', r"rows.csv:2: column 5 \(body_mass_g\) holds `3,800`"),
        (
            HEADER.replace(",", ";") + "\n\nDream;45,5;18;195;3.800;male",
            r"rows.csv:3: column 5 \(body_mass_g\) holds `3.800`",
        ),
        (HEADER + "\nDream,45,5,18,195,3800,male", "rows.csv:2: this row has 7 fields"),
        (HEADER + '\n"Dream,45,18,195,3800,male\nDream,45,18,195,3800,male', "rows.csv:2: the quotation marks"),
        (HEADER + "\nDream,1/2/2024,18,195,3800,male", "rows.csv:2: .* day-first or month-first"),
    ],
    ids=range(9),
)
def test_recalc_rejects_ambiguous_table_and_keeps_output_file(example, text, expected_message):
    Path("rows.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    Path("scored.csv").write_text("earlier")
    assert re.search(
        expected_message,
        run_cli("recalc", example("penguins"), "--input", "rows.csv", "-o", "scored.csv", status=2).stderr,
    )
    assert Path("scored.csv").read_text() == "earlier"


def test_recalc_requires_sheet_name_if_ambiguous(example):
    with pd.ExcelWriter("rows.xlsx") as writer:
        SAMPLE_FRAME.to_excel(writer, sheet_name="May")
        SAMPLE_FRAME.assign(body_mass_g="=1+1").to_excel(writer, sheet_name="June")
    arguments = ["recalc", example("penguins"), "-o", "scored.csv", "--input"]
    assert "12 rows" in run_cli(*arguments, "rows.xlsx#june").stdout
    assert pd.read_csv("scored.csv").body_mass_g.tolist() == [2] * 12
    assert "12 rows" in run_cli(*arguments, "rows.xlsx#May").stdout
    cellnet.load("rows.xlsx").save("rows.xlsx")
    assert 'name one, as in "rows.xlsx#May"' in run_cli(*arguments, "rows.xlsx", status=2).stderr


def test_text_that_looks_like_a_formula_stays_text(working_directory):
    categories, labels = ["=1+1", '@a"b', "-x", "NA "], ["+yes", "=no"]
    table = pd.DataFrame({"=kind": categories[:3] * 8, "-size": np.arange(-12, 12), "@class": labels * 12})
    table.to_csv("t.csv", index=False)
    path = compile_spec_text(working_directory, 'table "t.csv"\ntarget @class\ndense 2 softmax\ntrain epochs=2')
    rows = score_file(path, table.assign(note="=cmd()").to_csv(index=False))
    assert list(rows[0])[:4] == ["'=kind", "'-size", "'@class", "note"]
    assert list(rows[1].values())[:4] == ["'@a\"b", "-11", "'=no", "'=cmd()"]
    assert {row["prediction"] for row in rows} <= {"'+yes", "'=no"} and all(r["status"][0] == "O" for r in rows)
    assert [row["cellnet prediction"] for row in score_file(path, Path("scored.csv").read_bytes())] == [
        r["prediction"] for r in rows
    ]
    table.assign(note="=cmd()").to_csv("t2.csv", index=False)
    run_cli("recalc", path, "--input", "t2.csv", "-o", "scored.xlsx")
    cells = [cell for sheet in openpyxl.load_workbook("scored.xlsx") for row in sheet for cell in row]
    actual = [cell for cell in cells if cell.value in (*categories, *labels, *table.columns, "=cmd()")]
    assert len(actual) > 100 and {cell.data_type for cell in actual} == {"s"}


def test_invalid_rows_keep_their_position(example):
    rows = score_file(
        example("penguins"), f"id,{HEADER}\n007,Dream,x,18,195,3800,male\n008,,,,,,\n009,Dream,45,18,195,3800,male"
    )
    assert [(row["id"], bool(row["prediction"]), bool(row["score Adelie"]), row["status"]) for row in rows] == [
        ("007", False, False, "No prediction, not a number: bill_length_mm"),
        ("008", False, False, "No prediction, the row is empty"),
        ("009", True, True, "OK"),
    ]
    results = json.loads(run_cli("recalc", example("penguins"), "--input", "rows.csv", "--json").stdout)["results"]
    assert [result["prediction"] for result in results] == [None, None, rows[2]["prediction"]]


@pytest.mark.parametrize(
    ("text", "expected_ids"), [("1,2\n3,\n4,x\n", []), ("Title\nid;x2;x1\na;2;1\nb;;3\nc;x;4\n", ["a"])]
)
def test_recalc_scores_file_without_named_columns(working_directory, text, expected_ids):
    path = compile_spec_text(working_directory, "input 2\ndense 1 weights=[[1, 10]]")
    rows = score_file(path, text)
    assert [row["prediction"] for row in rows] == ["21", "", ""] and [
        row["id"] for row in rows[:1] if expected_ids
    ] == expected_ids
    assert [row["status"].partition(":")[0] for row in rows] == [
        "OK",
        "No prediction, missing",
        "No prediction, not a number",
    ]


def test_memory_does_not_grow_with_the_rows(example, monkeypatch):
    monkeypatch.setattr("cellnet.data.tabular.reader._CHUNK_FIELDS", 7000)
    peaks = []
    for copies in 3, 6, 60:
        pd.concat([PENGUINS] * copies).to_csv("rows.csv", index=False)
        tracemalloc.start()
        assert (
            f"{344 * copies:,} rows"
            in run_cli("recalc", example("penguins"), "--input", "rows.csv", "-o", "s.csv").stdout
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("dense 1", "no target"),
        ("target spcies\ndense 1", "did you mean `species`"),
        ("target species\ndense 2 softmax", "has 3 classes, but the network ends in 2 neurons"),
        ("target species\ndense 1", "holds classes, but the network gives numbers"),
        ("target body_mass_g\ndense 2", "1 number to predict, but"),
        ("number sex\ntarget body_mass_g\ndense 1", "holds `male`, which is not a number"),
        ("number sex\ntarget sex\ndense 1", "named twice"),
        ("input 3\ntarget sex\ndense 1", "does not go with `table`"),
        ("target body_mass_g\ndense 1\ntrain data=mnist", "is the `table` already"),
    ],
)
def test_parse_spec_reports_invalid_table_statements(text, expected_message):
    with pytest.raises(cellnet.CellnetError, match=expected_message):
        parse_spec(f'table "penguins.csv"\n{text}', EXAMPLES / "net.cellnet")


def test_compile_reports_inferred_column_types(working_directory):
    PENGUINS.replace({"island": {"Dream": "biscoe"}}).to_csv("p.csv", index=False)
    Path("net.cellnet").write_text('table "p.csv"\ntarget sex\ndense 1 sigmoid')
    stderr = run_cli("compile", "net.cellnet", "--rows", 0).stderr
    assert "predicting sex from island (3 categories), bill_length_mm," in stderr and "11 rows have no target" in stderr
    assert "`island` holds both `Biscoe` and `biscoe`" in stderr


def test_compile_rejects_identifier_column(working_directory):
    with pytest.raises(cellnet.CellnetError, match=r"`name` of .* names or free text"):
        compile_spec_text(working_directory, f'table "{EXAMPLES / "cars.csv"}"\ntarget mpg\ndense 1')

"""What a compiled workbook discloses, read from the bytes of every part of the package."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import helper, numpy_helper
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from support import ROOT, compile_spec_text, read_parts, run_cli

import cellnet
from cellnet.frontends.dsl.frontend import parse_spec
from cellnet.schema.source_path import encode_source_path, find_source

pytestmark = pytest.mark.slow

NETWORK = "input 2\ndense 2 softmax\nlabels no yes\n"
INPUTS = np.random.default_rng(0).uniform(1, 9, (40, 2)).round(7)
CLASSES = (INPUTS[:, 0] > 5).astype(int)


def read_package_text(path):
    return "\n".join(content.decode() for content in read_parts(path).values())


def find_disclosed_rows(path):
    text = read_package_text(path)
    return [index for index, row in enumerate(INPUTS) if any(str(value) in text for value in row)]


def write_training_file(name):
    if name.endswith(".npz"):
        np.savez(name, x=INPUTS, y=CLASSES)
    else:
        frame = pd.DataFrame({"x1": INPUTS[:, 0], "x2": INPUTS[:, 1], "label": np.array(["no", "yes"])[CLASSES]})
        frame.to_csv(name, index=False) if name.endswith(".csv") else frame.to_excel(name, index=False)


def build_people(row_counts):
    """Return a table in which person i has row_counts[i] rows."""
    names = np.repeat([f"Person {index}" for index in range(len(row_counts))], row_counts)
    return pd.DataFrame({"name": names, "age": np.arange(len(names)) % 50, "ill": np.arange(len(names)) % 2})


def fit_people(frame, encoder=OneHotEncoder):
    preprocessing = make_column_transformer((encoder(), ["name"]), ("passthrough", ["age"]))
    return make_pipeline(preprocessing, RidgeClassifier()).fit(frame, frame.ill)


def write_people_spec(frame, options=""):
    frame.to_csv("people.csv", index=False)
    Path("net.cellnet").write_text(f'table "people.csv" {options}\ntarget ill\ndense 1 sigmoid\ntrain epochs=1')
    return "net.cellnet"


@pytest.mark.parametrize(
    ("row_counts", "is_refused"),
    [([4] * 20, False), ([4] * 21, True), ([5] * 21, False), ([4, 5] * 11, False), ([4, 5] * 11 + [4], True)],
)
@pytest.mark.parametrize("frontend", ["spec", "sklearn"])
def test_compile_refuses_identifiers_above_the_thresholds(frontend, row_counts, is_refused):
    frame = build_people(row_counts)
    source, options = (write_people_spec(frame), {}) if frontend == "spec" else (fit_people(frame), {"data": frame})
    if is_refused:
        with pytest.raises(cellnet.CellnetError, match=r"(?s)`name`.*fewer than 5 rows.*allow_identifiers"):
            cellnet.compile(source, "net.xlsx", rows=0, **options)
        assert {path.name for path in Path().iterdir()} <= {"people.csv", "net.cellnet"}
    else:
        assert "Person 7" in read_package_text(cellnet.compile(source, "net.xlsx", rows=0, **options))


@pytest.mark.parametrize("rows_per_person", [1, 3])
def test_allow_identifiers_applies_in_spec_and_command(rows_per_person):
    frame = build_people([rows_per_person] * 30)
    assert "allow_identifiers" in run_cli("compile", write_people_spec(frame), status=2).stderr
    result = run_cli("compile", "net.cellnet", "--rows", 0, "--allow-identifiers", "name")
    assert "the identifiers in `name`" in result.stderr
    run_cli("verify", "net.xlsx")
    run_cli("compile", write_people_spec(frame, "allow_identifiers=[Name]"), "--rows", 0)
    assert "Person 29" in read_package_text("net.xlsx")


@pytest.mark.parametrize(("names", "message"), [(["nme"], "did you mean `name`"), (True, "takes column names")])
def test_allow_identifiers_rejects_invalid_names(names, message):
    with pytest.raises(cellnet.CellnetError, match=message):
        cellnet.compile(write_people_spec(build_people([3] * 30)), allow_identifiers=names)


def test_more_than_100_categories_require_data():
    cellnet.compile(fit_people(build_people([1] * 100), OrdinalEncoder), "net.xlsx", rows=0)
    model = fit_people(frame := build_people([5] * 101), OrdinalEncoder)
    with pytest.raises(cellnet.CellnetError, match=r"`name`.* 101 categories, and without its `data`"):
        cellnet.compile(model, "net.xlsx")
    cellnet.compile(model, "net.xlsx", rows=0, data=frame)
    run_cli("compile", "net.source.json", "--rows", 0)


def test_source_without_counts_verifies_but_requires_permission_to_compile():
    cellnet.compile(fit_people(build_people([1] * 101), OrdinalEncoder), "net.xlsx", rows=0, allow_identifiers="name")
    run_cli("compile", "net.source.json", "--rows", 0, "-o", "again.xlsx")
    fields = json.loads(Path("net.source.json").read_text())
    del fields["category_counts"], fields["allow_identifiers"]
    Path("net.source.json").write_text(json.dumps(fields))
    run_cli("verify", "net.xlsx")
    assert "allow_identifiers" in run_cli("compile", "net.source.json", status=2).stderr


def test_target_labels_are_checked_for_identifiers():
    frame = build_people([3] * 30)
    classifier = RidgeClassifier().fit(frame[["age"]], frame.name)
    for target in "name", None:
        with pytest.raises(cellnet.CellnetError, match=r"`name`.*fewer than 5 rows"):
            cellnet.compile(classifier, "net.xlsx", data=frame, target=target)
    cellnet.compile(classifier, "allowed.xlsx", data=frame, allow_identifiers="name", rows=0)
    frame.to_csv("people.csv", index=False)
    with pytest.raises(cellnet.CellnetError, match=r"`name`.*fewer than 5 rows"):
        compile_spec_text(Path(), 'table "people.csv"\ntarget name\ndense 30 softmax')


@pytest.mark.parametrize("name", ["rows.csv", "rows.npz", "rows.xlsx"])
def test_training_file_rows_are_not_copied_by_default(name):
    write_training_file(name)
    Path("net.cellnet").write_text(f'{NETWORK}train data="{name}" epochs=1')
    (line,) = (
        line for line in run_cli("compile", "net.cellnet", "--rows", 2).stderr.splitlines() if "discloses" in line
    )
    assert line.endswith("no rows of data")
    assert find_disclosed_rows("net.xlsx") == []
    run_cli("verify", "net.xlsx")


def test_samples_option_copies_the_first_rows_without_retraining():
    write_training_file("rows.csv")
    compile_spec_text(Path(), NETWORK + 'train data="rows.csv" epochs=10')
    Path("net.cellnet").write_text(NETWORK + 'train data="rows.csv" epochs=10 samples=3')
    stderr = run_cli("compile", "net.cellnet").stderr
    assert "3 rows of rows.csv" in stderr and "training" not in stderr
    assert find_disclosed_rows("net.xlsx") == [0, 1, 2]
    assert find_disclosed_rows(cellnet.compile("net.cellnet", samples=0)) == []
    run_cli("compile", "net.cellnet", "--samples", 35)
    assert find_disclosed_rows("net.xlsx") == list(range(35))
    run_cli("verify", "net.xlsx")


def test_training_in_workbook_reports_every_row():
    write_training_file("rows.csv")
    Path("net.cellnet").write_text(NETWORK + 'train data="rows.csv" in=workbook epochs=1 batch=20')
    assert "40 rows of rows.csv" in run_cli("compile", "net.cellnet").stderr
    assert find_disclosed_rows("net.xlsx") == list(range(40))


@pytest.mark.parametrize(
    ("text", "samples", "message"),
    [
        (NETWORK + 'train data="rows.csv" in=workbook samples=3', None, "stores every training row"),
        (NETWORK + 'train data="rows.csv" in=workbook', 0, "stores every training row"),
        ('table "rows.csv"\ntarget label\ndense 1 sigmoid\ntrain samples=3', None, "table model does not have"),
        (NETWORK + 'train data="rows.csv"', -1, "integer from 0 to 10,000"),
        (NETWORK + 'train data="rows.csv"', True, "integer from 0 to 10,000"),
        ("input 1\ndense 1 weights=[[1]]", 3, "no data to copy"),
    ],
)
def test_invalid_samples_option_is_refused(text, samples, message):
    write_training_file("rows.csv")
    Path("net.cellnet").write_text(text)
    with pytest.raises(cellnet.CellnetError, match=message):
        cellnet.compile("net.cellnet", samples=samples)


def write_onnx_model(path):
    weights = numpy_helper.from_array(np.eye(2, dtype=np.float32), "secret_weights")
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 2], "secret") for name in "xy")
    node = helper.make_node("MatMul", ["x", weights.name], ["y"], "/secret/node", "File /secret/train.py")
    graph = helper.make_graph([node], "secret", [x], [y], [weights], "secret")
    model = helper.make_model(graph, doc_string="secret", ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    helper.set_model_props(model, {"path": "/secret"})
    onnx.save(model, path)


@pytest.mark.parametrize(
    "text",
    [
        '# secret\ninput 2  # secret\ndense 2 softmax\nlabels no yes\ntrain data="{}/rows.csv" epochs=1',
        "table {}/rows.csv\ntarget label\ndense 1 sigmoid\ntrain epochs=1",
        "input 2\ndense 2\nweights '{}/weights.npz'",
        'model "{}/net.onnx"',
        "input 2\ndense 1 weights=[[1,  # secret\n 2]]",
    ],
)
def test_no_part_contains_comments_or_directories(working_directory, text):
    directory = working_directory / "secret"
    directory.mkdir()
    write_training_file("secret/rows.csv")
    np.savez("secret/weights.npz", **{"dense1.weights": np.eye(2), "dense1.bias": np.zeros(2)})
    write_onnx_model("secret/net.onnx")
    (directory / "net.cellnet").write_text(text.format(directory.as_posix()))
    Path("output").mkdir()
    package_text = read_package_text(cellnet.compile(directory / "net.cellnet", "output/net.xlsx", rows=1))
    assert "secret" not in package_text and working_directory.name not in package_text
    run_cli("verify", "output/net.xlsx")


def test_spec_text_keeps_statements_and_drops_windows_directories():
    text = 'network "a # b"  # note\ninput 2\ndense 2\nsample 1 2 -> 0\ntrain DATA="C:\\Users\\me\\rows.csv" rate=0.1'
    expected = 'network "a # b"\ninput 2\ndense 2\ntrain DATA="rows.csv" rate=0.1'
    assert parse_spec(text, Path("net.cellnet")).source_text == expected


def test_estimator_parameters_are_not_disclosed(working_directory):
    frame = build_people([5] * 4).assign(secret_column=1)
    preprocessing = make_column_transformer((OneHotEncoder(), ["name"]), ("drop", ["secret_column"]))
    model = make_pipeline(preprocessing, LogisticRegression(tol=0.123456), memory=str(working_directory / "secret"))
    text = read_package_text(cellnet.compile(model.fit(frame, frame.ill), "net.xlsx", rows=0))
    assert "OneHotEncoder" in text and "tol=" not in text
    assert "secret" not in text + Path("net.source.json").read_text()


def test_parameters_in_a_stored_source_are_not_disclosed():
    fields = json.loads((ROOT / "tests/stored/sklearn-1.source.json").read_text(encoding="utf-8"))
    Path("net.json").write_text(json.dumps(fields | {"description": "Pipeline(memory='/secret')"}))
    assert "secret" not in read_package_text(cellnet.compile("net.json", "net.xlsx", rows=0))


def test_source_path_resolves_after_the_project_moves(working_directory):
    for name in "project/specs", "project/other", "project/build":
        Path(name).mkdir(parents=True)
        Path(name, "net.cellnet").touch()
    encoded_path = encode_source_path(Path("project/specs/net.cellnet"), Path("project/build/net.xlsx"))
    shutil.move("project", "moved")
    for path in encoded_path, "../specs/net.cellnet":
        assert find_source(path, Path("moved/build/net.xlsx")).samefile("moved/specs/net.cellnet")
    shutil.rmtree("moved/specs")
    assert find_source(encoded_path, Path("moved/build/net.xlsx")) is None

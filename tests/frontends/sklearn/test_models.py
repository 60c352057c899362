"""Fitted scikit-learn models, compared with scikit-learn."""

import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, preprocessing
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from support import require_libreoffice, run_cli

import cellnet
from cellnet.backends.libreoffice import LibreOffice
from cellnet.utils.reporting import Reporter

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")]

RNG, ROW_COUNT = np.random.default_rng(0), 120
FRAME = pd.DataFrame(
    {
        "id": np.arange(ROW_COUNT),
        "Age": np.where(RNG.random(ROW_COUNT) < 0.1, np.nan, RNG.uniform(18, 80, ROW_COUNT)),
        "=income": RNG.normal(5e4, 1e4, ROW_COUNT),
        "city": RNG.choice(np.array(["Oslo", "oslo", "O*", "?slo", '=a"b', "NA", np.nan], object), ROW_COUNT),
        "street": RNG.choice([*"abcdeABCDE", "*", "?", "~"], ROW_COUNT),  # too many to list in a formula
        "rooms": RNG.choice([1, 2, 3, 9], ROW_COUNT, p=[0.5, 0.44, 0.03, 0.03]),
        "member": RNG.random(ROW_COUNT) < 0.5,
    }
)
NUMBERS = RNG.normal(3, 2, (ROW_COUNT, 4))
TARGETS = {
    "three": RNG.choice(["=low", "Mid", "mid"], ROW_COUNT),
    "two": RNG.choice([7, 3], ROW_COUNT),
    "boolean": RNG.random(ROW_COUNT) < 0.5,
    "number": RNG.normal(1000, 50, ROW_COUNT),
    "numbers": RNG.normal(size=(ROW_COUNT, 3)),
    "multilabel": (RNG.random((ROW_COUNT, 3)) < 0.5).astype(int),
}


def build_column_transformer(*transformers, **options):
    return ColumnTransformer([(f"t{i}", *pair) for i, pair in enumerate(transformers)], **options)


def build_preprocessing():
    return build_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), preprocessing.StandardScaler()), ["Age", "=income"]),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), preprocessing.OneHotEncoder()), ["city"]),
        (preprocessing.OneHotEncoder(), ["street", "rooms", "member"]),
    )


def compute_expected_outputs(model, x):
    if hasattr(model, "predict_proba"):
        return model.predict_proba(x)
    scores = getattr(model, "decision_function", model.predict)(x)
    is_binary = hasattr(model, "decision_function") and scores.ndim == 1
    return np.column_stack([-scores, scores]) / 2 if is_binary else scores.reshape(len(x), -1)


def compile_and_load(model, **options):
    return cellnet.load(cellnet.compile(model, "model.xlsx", **{"rows": 2} | options))


@pytest.mark.parametrize(
    ("model", "target_kind"),
    [
        *((MLPClassifier((5, 4), name, max_iter=20), "three") for name in ("relu", "tanh", "logistic", "identity")),
        *((MLPClassifier((3,), max_iter=20), target_kind) for target_kind in ("two", "boolean", "multilabel")),
        *((MLPRegressor(hidden_layer_sizes=(3,), max_iter=20), target_kind) for target_kind in ("number", "numbers")),
        *((linear_model.LogisticRegression(), target_kind) for target_kind in ("two", "three")),
        *((linear_model.RidgeClassifier(), target_kind) for target_kind in ("two", "three")),
        *((linear_model.LinearRegression(), target_kind) for target_kind in ("number", "numbers")),
        (linear_model.Lasso(0.1, fit_intercept=False), "number"),
        (LinearSVC(), "two"),
        (GridSearchCV(linear_model.Ridge(), {"alpha": [1, 9]}), "number"),
        (TransformedTargetRegressor(linear_model.Ridge(), transformer=preprocessing.MinMaxScaler()), "numbers"),
        (
            make_pipeline(
                preprocessing.RobustScaler(), TransformedTargetRegressor(transformer=preprocessing.StandardScaler())
            ),
            "number",
        ),
    ],
    ids=str,
)
def test_estimator_outputs_match_sklearn(model, target_kind):
    book = compile_and_load(model.fit(NUMBERS, TARGETS[target_kind]))
    assert book.predict(NUMBERS) == pytest.approx(compute_expected_outputs(model, NUMBERS), rel=1e-9, abs=1e-9)
    if target_kind in ("two", "three", "boolean"):
        assert book.sweep({"input": NUMBERS}, "prediction").tolist() == model.predict(NUMBERS).tolist()
    assert book.get("check") == "PASS"


def build_one_hot_encoder(**options):
    return preprocessing.OneHotEncoder(sparse_output=False, **options)


@pytest.mark.parametrize(
    "transformer",
    [
        build_preprocessing(),
        build_column_transformer(
            (build_one_hot_encoder(drop="first"), ["city", "rooms"]), (build_one_hot_encoder(drop="if_binary"), [6])
        ),
        build_column_transformer(
            (build_one_hot_encoder(min_frequency=10, handle_unknown="infrequent_if_exist"), slice("city", "rooms"))
        ),
        build_column_transformer((build_one_hot_encoder(max_categories=3, drop="first"), ["rooms", "city"])),
        build_column_transformer(
            (make_pipeline(preprocessing.MinMaxScaler((-1, 3)), SimpleImputer(add_indicator=True)), ["Age"])
        ),
        build_column_transformer(
            (make_pipeline(SimpleImputer(strategy="constant", fill_value="none"), build_one_hot_encoder()), ["city"])
        ),
        build_column_transformer(
            (make_pipeline(SimpleImputer(strategy="most_frequent"), preprocessing.OrdinalEncoder()), ["city"])
        ),
        build_column_transformer(
            ("drop", ["id", "Age", "city", "street"]),
            (preprocessing.MaxAbsScaler(), ["=income"]),
            remainder="passthrough",
        ),
        build_column_transformer(
            (preprocessing.StandardScaler(with_mean=False), make_column_selector("inc|rooms")),
            transformer_weights={"t0": 3},
        ),
        make_pipeline(
            build_column_transformer((build_one_hot_encoder(), ["city"]), (SimpleImputer(), ["Age"])),
            "passthrough",
            preprocessing.StandardScaler(),
        ),
    ],
    ids=range(10),
)
def test_predict_matches_data_frame_columns_by_name(transformer):
    model = make_pipeline(transformer, linear_model.LogisticRegression()).fit(FRAME, TARGETS["three"])
    shuffled = FRAME[FRAME.columns[::-1]].rename(columns={"Age": " AGE "})
    assert compile_and_load(model, data=FRAME).predict(shuffled) == pytest.approx(model.predict_proba(FRAME), abs=1e-9)


@pytest.mark.parametrize("target_kind", ["three", "boolean"])
def test_libreoffice_outputs_match_sklearn(target_kind):
    require_libreoffice()
    model = make_pipeline(build_preprocessing(), MLPClassifier((6,), max_iter=20)).fit(FRAME, TARGETS[target_kind])
    book = compile_and_load(model, data=FRAME, rows=ROW_COUNT)
    cells = FRAME.drop(columns="id").astype(object).where(FRAME.notna(), None).to_numpy()
    with closing(LibreOffice(book.path, Reporter())) as office:
        office.set(book.get_area("rows_input"), cells)
        assert office.get(book.get_area("rows_output")) == pytest.approx(model.predict_proba(FRAME), abs=1e-9)
        assert office.get(book.get_area("rows_prediction")).ravel().tolist() == model.predict(FRAME).tolist()
        assert office.get(book.get_area("check")) == "PASS"
    report = json.loads(run_cli("verify", "model.xlsx", "--json", "--engine", "libreoffice", "--limit", 9).stdout)
    assert report["passed"] and report["reference"] == "scikit-learn"


def test_predict_returns_nan_and_warns_for_an_invalid_row():
    model = make_pipeline(build_preprocessing(), linear_model.Ridge()).fit(FRAME, TARGETS["number"])
    book, frame = compile_and_load(model), FRAME[:3].copy()
    frame.loc[1, "city"] = "OSLO"
    with pytest.warns(UserWarning, match="Position 1: No prediction, unknown category: city"):
        assert np.isnan(book.predict(frame)).ravel().tolist() == [False, True, False]
    assert book.predict(FRAME[:2].to_dict("records")).ravel() == pytest.approx(model.predict(FRAME[:2]))
    assert book.predict(FRAME[:0]).shape == (0, 1)
    with pytest.raises(cellnet.CellnetError, match="has no column `city`"):
        book.predict(FRAME.drop(columns="city"))


@pytest.mark.parametrize("missing_value", ["", None, np.nan])
def test_empty_cell_maps_to_the_missing_category_of_the_encoder(missing_value):
    x = np.array([["a", "x"], [missing_value, "y"], ["b", "x"]] * 40, object)
    model = make_pipeline(
        build_one_hot_encoder(), make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge())
    ).fit(x, TARGETS["number"])
    assert compile_and_load(model).predict(x).ravel() == pytest.approx(model.predict(x))
    assert compile_and_load(model.fit(x[:, :1], TARGETS["number"])).get("check") == "PASS"
    x[0, 0] = None if missing_value == "" else ""
    with pytest.raises(cellnet.CellnetError, match="cannot tell empty text from a missing value"):
        compile_and_load(model.fit(x, TARGETS["number"]))


def test_infrequent_categories_share_one_feature():
    codes = np.append(np.arange(900), np.zeros(50))[:, None]
    model = make_pipeline(build_one_hot_encoder(min_frequency=5), linear_model.Ridge()).fit(codes, codes.ravel() > 0)
    assert compile_and_load(model, allow_identifiers=["x1"]).predict(codes).ravel() == pytest.approx(
        model.predict(codes)
    )


def test_predict_accepts_an_array_with_dropped_columns():
    model = make_pipeline(build_column_transformer(("passthrough", [2, 0])), linear_model.Ridge()).fit(
        NUMBERS, TARGETS["number"]
    )
    assert compile_and_load(model).predict(NUMBERS).ravel() == pytest.approx(model.predict(NUMBERS))


def test_ranges_come_from_the_data_or_from_a_scaler():
    def get_status(scaler, value, **options):
        book = compile_and_load(make_pipeline(scaler, linear_model.Ridge()).fit(NUMBERS, TARGETS["number"]), **options)
        book.set("input", [3, value, 3, 3])
        return book.get("status")

    maximum = NUMBERS[:, 1].max()
    assert get_status(preprocessing.RobustScaler(), maximum, data=NUMBERS) == "OK"
    assert get_status(preprocessing.RobustScaler(), maximum + 0.01, data=NUMBERS) == "Outside the training range: x2"
    assert get_status(preprocessing.MinMaxScaler(), maximum + 0.01) == "Outside the training range: x2"
    assert get_status(preprocessing.StandardScaler(), 100) == "Far outside the training range: x2"


def test_output_files_contain_no_training_row():
    compile_and_load(
        make_pipeline(build_preprocessing(), linear_model.Ridge()).fit(FRAME, TARGETS["number"]), data=FRAME
    )
    cell_values = (
        pd.concat(pd.read_excel("model.xlsx", None, engine="openpyxl", header=None).values())
        .to_numpy()
        .ravel()
        .tolist()
    )
    text = " ".join(map(str, cell_values)) + Path("model.source.json").read_text(encoding="utf-8")
    assert sum(str(income)[:12] in text for income in FRAME["=income"]) == 2  # the minimum and the maximum


class DoublingRidge(linear_model.Ridge):
    def predict(self, x):
        return 2 * super().predict(x)


@pytest.mark.parametrize(
    ("model", "expected_message"),
    [
        (RandomForestClassifier(2), "cannot compile a RandomForestClassifier"),
        (make_pipeline(PCA(2), linear_model.Ridge()), "cannot compile PCA"),
        (
            make_pipeline(preprocessing.FunctionTransformer(np.abs), linear_model.Ridge()),
            r"FunctionTransformer \(absolute\)",
        ),
        (make_pipeline(preprocessing.MinMaxScaler(clip=True), linear_model.Ridge()), "clip=True"),
        (make_pipeline(SimpleImputer(missing_values=0), linear_model.Ridge()), "missing_values=0"),
        (linear_model.PoissonRegressor(), "would be wrong"),
        (DoublingRidge(), "would be wrong"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_compile_rejects_unsupported_models(model, expected_message, working_directory):
    with pytest.raises(cellnet.CellnetError, match="not fitted"):
        compile_and_load(model)
    with pytest.raises(cellnet.CellnetError, match=expected_message):
        compile_and_load(model.fit(NUMBERS, TARGETS["two"]))
    assert not list(working_directory.iterdir())


def test_source_json_recompiles_and_detects_edits():
    compile_and_load(model := linear_model.Ridge().fit(NUMBERS, TARGETS["number"]))
    run_cli("compile", "model.source.json", "-o", "again.xlsx", "--language", "de")
    assert cellnet.load("again.xlsx").predict(NUMBERS).ravel() == pytest.approx(model.predict(NUMBERS))
    run_cli("verify", "again.xlsx")
    fields = json.loads(Path("model.source.json").read_text())
    fields["layers"][0]["bias"] = [0]
    Path("model.source.json").write_text(json.dumps(fields))
    assert "not a model as cellnet wrote it" in run_cli("verify", "again.xlsx", status=2).stderr


@pytest.mark.parametrize("threshold", [None, 0.4])
def test_multilabel_mlp_predicts_the_labels_from_the_threshold(threshold):
    model = MLPClassifier((3,), max_iter=20, random_state=0).fit(NUMBERS, TARGETS["multilabel"])
    labels = np.array(["red", "round", "ripe"])
    is_selected = model.predict(NUMBERS) == 1 if threshold is None else model.predict_proba(NUMBERS) >= threshold
    book = compile_and_load(model, target=labels, threshold=threshold)
    assert book.sweep({"input": NUMBERS}, "prediction").tolist() == [", ".join(labels[row]) for row in is_selected]


def test_columns_labels_and_threshold_apply_to_a_model_fitted_on_an_array():
    model = linear_model.LogisticRegression().fit(NUMBERS, TARGETS["two"])
    book = compile_and_load(model, columns=[*"abcd"], labels=["no", "yes"], threshold=0.45)
    frame, probabilities = pd.DataFrame(NUMBERS, columns=[*"abcd"]), model.predict_proba(NUMBERS)
    assert book.predict(frame[[*"dcba"]]) == pytest.approx(probabilities)
    expected = np.where(probabilities[:, 1] >= 0.45, "yes", "no")
    assert book.sweep({"input": NUMBERS}, "prediction").tolist() == expected.tolist()
    assert cellnet.verify("model.xlsx").passed
    with pytest.raises(cellnet.CellnetError, match="`columns` has the model's own names in another order"):
        compile_and_load(model.fit(frame, TARGETS["two"]), columns=[*"dcba"])
    with pytest.raises(cellnet.CellnetError, match="scores are not probabilities"):
        compile_and_load(LinearSVC().fit(NUMBERS, TARGETS["two"]), threshold=0.45)

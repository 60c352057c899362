"""An imported scikit-learn model predicts the same labels as the original, or is refused by name."""

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, preprocessing
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC, NuSVC

import cellnet
from cellnet.frontends.sklearn.comparison import generate_probes
from cellnet.nn.tabular import Column, TabularInputLayer

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")]

X, SPECIES = load_iris(return_X_y=True)
IS_VIRGINICA = SPECIES == 2
MULTILABEL = np.column_stack([SPECIES == 0, SPECIES > 0, X[:, 1] > 3]).astype(int)


def predict_in_workbook(model, inputs, **options):
    book = cellnet.load(cellnet.compile(model, "model.xlsx", rows=0, **options))
    return book.sweep({"input": inputs}, "prediction").tolist()


def assert_refused(model, message, **options):
    with pytest.raises(cellnet.CellnetError, match=message):
        cellnet.compile(model, "model.xlsx", rows=0, **options)


class ShiftedThreshold(linear_model.LogisticRegression):
    def predict(self, x):
        return self.predict_proba(x)[:, 1] > 0.5001


class ScalerWithSentinel(preprocessing.StandardScaler):
    def transform(self, x):
        return super().transform(np.where(x == -999, 0, x))


class SearchWithOverride(GridSearchCV):
    def predict(self, x):
        return ~super().predict(x)


class BalancedFit(linear_model.LogisticRegression):
    def fit(self, x, y):
        return super().fit(x, y, sample_weight=1 + y)


@pytest.mark.parametrize(
    ("model", "targets"),
    [
        (SVC(kernel="linear", decision_function_shape="ovo"), IS_VIRGINICA),
        (LinearSVC(multi_class="crammer_singer"), SPECIES),
        (LinearDiscriminantAnalysis(), SPECIES),
        (linear_model.Perceptron(), SPECIES),
        (linear_model.SGDClassifier("log_loss", random_state=0), IS_VIRGINICA),
        (linear_model.RidgeClassifierCV(), SPECIES),
        (BalancedFit(), SPECIES),
    ],
    ids=lambda value: type(value).__name__,
)
def test_workbook_predicts_the_same_labels(model, targets):
    assert predict_in_workbook(model.fit(X, targets), X, data=X) == model.predict(X).tolist()


def test_float32_pipeline_is_not_refused():
    inputs = (X + 1000).astype(np.float32)
    model = make_pipeline(
        preprocessing.MinMaxScaler(), preprocessing.StandardScaler(), MLPClassifier(4, random_state=0)
    )
    model.fit(inputs, SPECIES)
    assert predict_in_workbook(model, inputs, data=inputs) == model.predict(inputs.astype(float)).tolist()


@pytest.mark.parametrize(
    ("model", "targets", "message"),
    [
        (SVC(kernel="linear", decision_function_shape="ovo"), SPECIES, "SVC with 3 classes.*one-vs-one"),
        (NuSVC(kernel="linear"), SPECIES, "NuSVC with 3 classes.*one-vs-one"),
        (linear_model.RidgeClassifier(), MULTILABEL, "multi-label RidgeClassifier"),
        (linear_model.RidgeClassifier(), np.zeros(len(X)), "single class"),
        (linear_model.SGDClassifier("modified_huber", random_state=0), SPECIES == 0, "SGDClassifier.*predict_proba"),
        (FixedThresholdClassifier(LinearSVC(), threshold=0.3), IS_VIRGINICA, "FixedThresholdClassifier"),
        (ShiftedThreshold(), IS_VIRGINICA, "ShiftedThreshold: it overrides `predict`"),
        (GridSearchCV(ShiftedThreshold(), {"tol": [1e-4]}), IS_VIRGINICA, "ShiftedThreshold: it overrides `predict`"),
        (SearchWithOverride(LinearSVC(), {"C": [1]}), IS_VIRGINICA, "SearchWithOverride: it overrides `predict`"),
        (
            make_pipeline(make_column_transformer((ScalerWithSentinel(), [0, 1])), LinearSVC()),
            SPECIES,
            "ScalerWithSentinel: it overrides `transform`",
        ),
        (
            TransformedTargetRegressor(
                transformer=preprocessing.FunctionTransformer(inverse_func=lambda y: np.minimum(y, 1e9))
            ),
            SPECIES,
            "FunctionTransformer",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_model_with_another_decision_rule_is_refused(model, targets, message):
    assert_refused(model.fit(X, targets), message)


def test_instance_override_is_refused():
    model = LinearSVC().fit(X, SPECIES)
    model.predict = lambda x: np.zeros(len(x))
    assert_refused(model, "LinearSVC: it overrides `predict`")
    assert_refused(FrozenEstimator(model), "LinearSVC: it overrides `predict`")


def test_comparison_detects_a_shifted_threshold(monkeypatch):
    """The patched class is scikit-learn's own, so only the comparison near the decision boundary can detect this."""
    model = linear_model.LogisticRegression().fit(X, IS_VIRGINICA)
    monkeypatch.setattr(linear_model.LogisticRegression, "predict", ShiftedThreshold.predict)
    assert_refused(model, "`predict` gives `FALSE` where `TRUE` has the highest score")


def test_comparison_detects_one_wrong_category_among_500(monkeypatch):
    codes = np.repeat(np.arange(500), 5)[:, None]
    model = make_pipeline(preprocessing.OrdinalEncoder(), linear_model.Ridge()).fit(codes, codes.ravel())
    for code in 0, 250, 499:
        monkeypatch.setattr(preprocessing.OrdinalEncoder, "transform", lambda _, x, code=code: x + (x == code))
        assert_refused(model, "preprocessing of `x1` differs", data=codes)


@pytest.mark.parametrize("options", [{"min_frequency": 2}, {"max_categories": 499}])
def test_ordinal_encoder_with_infrequent_categories_is_refused(options):
    codes = np.append(np.arange(500), np.repeat(np.arange(498), 5))[:, None]
    model = make_pipeline(preprocessing.OrdinalEncoder(**options), linear_model.Ridge()).fit(codes, codes.ravel())
    assert_refused(model, "OrdinalEncoder of `x1` with min_frequency or max_categories", data=codes)


@pytest.mark.parametrize(
    "encoder",
    [
        preprocessing.OneHotEncoder(min_frequency=3, drop="first"),
        preprocessing.OneHotEncoder(max_categories=2, drop="if_binary"),
        preprocessing.OneHotEncoder(min_frequency=3, drop=["e"]),
        preprocessing.OrdinalEncoder(categories=[list("edcba")]),
        preprocessing.OrdinalEncoder(min_frequency=1),
    ],
    ids=str,
)
def test_every_category_gets_the_same_label(encoder):
    frame = pd.DataFrame({"grade": [*"aabbbbbcdddeeee", np.nan], "size": np.arange(16.0)}).astype({"grade": object})
    encoding = make_pipeline(SimpleImputer(strategy="most_frequent"), encoder)
    columns = make_column_transformer((encoding, ["grade"]), remainder="passthrough")
    model = make_pipeline(columns, linear_model.RidgeClassifier(0.01)).fit(frame, frame.grade.isin([*"be"]))
    cells = frame.astype(object).where(frame.notna(), None).to_numpy()
    assert predict_in_workbook(model, cells, data=frame) == model.predict(frame).tolist()


def test_probes_cover_categories_missing_values_and_extremes():
    columns = (Column("code", tuple(map(str, range(700))), True), Column("age", (), True, (18, 80), 40))
    codes, ages = generate_probes(TabularInputLayer("input", (2,), columns=columns)).T
    assert set(codes) == set(range(701))
    assert {(False, True), (True, False), (True, True)} <= set(zip(codes == 0, np.isnan(ages), strict=True))
    assert {0, 18, 80} <= set(ages) and np.nanmin(ages) < -1000 and np.nanmax(ages) > 1000


DATES = pd.Series(pd.date_range("2024-01-01", periods=20, freq="7D"))


def fit_dates(frame, transformer):
    return make_pipeline(transformer, linear_model.Ridge()).fit(frame, np.arange(len(frame)))


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
def test_datetime_column_takes_excel_serial_numbers(unit):
    frame = pd.DataFrame({"day": DATES.astype(f"datetime64[{unit}]")})
    model = fit_dates(frame, preprocessing.StandardScaler())
    serials = 45292 + 7.0 * np.arange(20)[:, None]  # 1 January 2024 is 45292
    assert predict_in_workbook(model, serials, data=frame) == pytest.approx(model.predict(frame))
    assert cellnet.load("model.xlsx").predict(frame).ravel() == pytest.approx(model.predict(frame))


@pytest.mark.parametrize(
    ("columns", "transformer"),
    [
        ({"day": DATES.dt.tz_localize("UTC")}, preprocessing.StandardScaler()),
        ({"day": DATES - DATES[0]}, preprocessing.StandardScaler()),
        ({"day": DATES.shift(1)}, preprocessing.StandardScaler()),
        ({"start": DATES, "day": DATES.astype("datetime64[s]")}, preprocessing.StandardScaler()),
        ({"day": DATES}, preprocessing.OneHotEncoder()),
    ],
)
def test_datetime_column_without_an_exact_conversion_is_refused(columns, transformer):
    frame = pd.DataFrame(columns)
    assert_refused(fit_dates(frame, transformer), "date column `day`", data=frame)

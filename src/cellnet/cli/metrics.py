"""The metrics that `cellnet compile` and `cellnet train` print."""

from cellnet.model.model import Model


def format_metrics(model: Model) -> str:
    """Return the metrics on the test data as clauses that start with a semicolon."""
    if (data := model.test_data) is None:
        return ""
    samples = f"its {len(data.inputs):,} {'test' if data.is_held_out else 'own'} samples"
    if classification := model.classification_metrics:
        baseline = f" (the commonest class alone gets {classification.baseline_accuracy:.2%})" if model.splits else ""
        return f"; {classification.accuracy:.2%} right on {samples}{baseline}"
    return "".join(
        f"; {metrics.name} is off by {metrics.mean_absolute_error:.4g} on average on {samples} "
        f"(its mean alone by {metrics.baseline_error:.4g}), R2 {metrics.r_squared:.3f}"
        for metrics in model.regression_metrics
    )

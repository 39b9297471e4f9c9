"""The learned cost model: boosted trees that correct a template's own estimate."""

from collections.abc import Sequence

import numpy as np

ROUNDS = 30
_PARAMETERS = {
    "objective": "reg:squarederror",
    "tree_method": "exact",
    "max_depth": 4,
    "eta": 0.2,
    "subsample": 0.8,
    "colsample_bylevel": 0.6,
    "nthread": 1,  # Idle OpenMP threads spin, which would disturb the next measurement.
    "verbosity": 0,
}

Rows = Sequence[Sequence[float]]


def predict(measured: Rows, costs: Sequence[float], unmeasured: Rows, seed: int) -> list[float]:
    """The costs of unmeasured rows of features. A row starts with the template's estimate of its cost."""
    import xgboost  # Slow to import, and short sessions end before they need it.

    def matrix(rows: Rows, **targets: object) -> xgboost.DMatrix:
        table = np.array(rows, np.float32)
        return xgboost.DMatrix(table, base_margin=table[:, 0].copy(), nthread=1, **targets)

    labels = np.array(costs)
    # Telling the fast ones apart matters, and how slow the slow ones are does not.
    weights = np.maximum(np.exp(labels.min() - labels), 0.25)
    trees = xgboost.train(
        _PARAMETERS | {"seed": seed}, matrix(measured, label=labels, weight=weights), ROUNDS
    )
    return [float(own) for own in trees.predict(matrix(unmeasured))]

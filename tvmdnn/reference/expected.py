"""The comparison of a kernel's outputs with what they should be."""

from collections.abc import Mapping

import attrs
import numpy as np

from tvmdnn.reference.estimates import Array


@attrs.frozen(eq=False)
class Expected:
    """Each output's values, and how far from each a result may be. An infinite bound admits NaN too."""

    values: dict[str, Array]
    bounds: dict[str, Array]

    def mismatch(self, outputs: Mapping[str, Array], slack: float = 1.0) -> str | None:
        """Why `outputs` are wrong, or None if every element is within `slack` times its bound."""
        for name, wanted in self.values.items():
            if name not in outputs:
                return f"{name} is missing"
            got = np.asarray(outputs[name])
            if got.shape != wanted.shape:
                return f"{name} has shape {got.shape}, not {wanted.shape}"
            with np.errstate(all="ignore"):
                bound = self.bounds[name] if slack == 1 else self.bounds[name] * slack
                if reason := _difference(got, wanted, bound):
                    return f"{name}: {reason}"
        return None


def _difference(got: Array, wanted: Array, bound: Array) -> str | None:
    distance = got - wanted
    np.abs(distance, out=distance)
    close = distance <= bound
    if close.all():
        return None
    wrong = ~(close | (got == wanted) | (np.isnan(got) & np.isnan(wanted)) | np.isinf(bound))
    if not wrong.any():
        return None
    worst = np.unravel_index(np.argmax(np.where(wrong, distance - bound, -1)), got.shape)  # NaN comes first.
    return (
        f"{np.count_nonzero(wrong)} of {got.size} elements differ; the worst, at {tuple(map(int, worst))}, "
        f"is {got[worst]:.9g} instead of {wanted[worst]:.9g} (bound {bound[worst]:.2g})"
    )

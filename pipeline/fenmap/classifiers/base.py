"""What every water detector has in common."""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from fenmap.errors import InputError, unknown

Model = dict[str, Any]


@dataclass
class Detector:
    """An unsupervised scikit-learn estimator that does not import scikit-learn.

    `X` holds one pixel a row and the reflectance of `bands` in its columns. All that `fit` learns is
    in `model_`, which is plain JSON.
    """

    # Raised whenever the same settings would give another map, so that old and new tiles never mix.
    version: ClassVar[int] = 1

    bands: tuple[str, ...] = ()
    random_state: int = 0

    def settle(self) -> None:
        """Read parameters given as text, and raise InputError if they make no sense."""

    def needs(self) -> dict[str, str]:
        """The bands it cannot do without, each with what needs it."""
        raise NotImplementedError

    def welcomes(self) -> tuple[str, ...]:
        """Bands of which it also uses the first that exists."""
        return ()

    @property
    def layers(self) -> tuple[str, ...]:
        return ("water",)

    def for_bands(self, available: Collection[str], owner: str) -> Self:
        """A copy that uses the bands at hand."""
        for band, purpose in self.needs().items():
            if band not in available:
                raise InputError(
                    f"{owner} has no band '{band}', which {purpose} needs. It has: {', '.join(available)}. "
                    "Add the band or name it with --bands. The default method needs only green and nir."
                )
        extra = [band for band in self.welcomes() if band in available][:1]
        return replace(self, bands=(*self.needs(), *extra))

    def fit(self, X: np.ndarray, y: None = None, *, glint_angle: float | None = None) -> Self:
        self.model_ = self._fit(_by_band(X), np.random.default_rng(self.random_state), glint_angle)
        return self

    def with_model(self, model: Model) -> Self:
        fitted = replace(self)
        fitted.model_ = model
        return fitted

    def predict(self, X: np.ndarray) -> np.ndarray:
        """1 for water and 0 for land."""
        return self.predict_layers(X)[0]

    def predict_layers(self, X: np.ndarray) -> list[np.ndarray]:
        """One uint8 array for each of `layers`."""
        return self._predict(_by_band(X))

    def _fit(self, pixels: np.ndarray, rng: np.random.Generator, glint_angle: float | None) -> Model:
        raise NotImplementedError

    def _predict(self, pixels: np.ndarray) -> list[np.ndarray]:
        raise NotImplementedError

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **parameters: Any) -> Self:
        for name, value in parameters.items():
            if name not in self.get_params():
                raise unknown("option for this method", name, self.get_params())
            setattr(self, name, value)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))


def _by_band(X: np.ndarray) -> np.ndarray:
    """Kernels want one band a row. The engine passes a transposed view, so this copies nothing."""
    return np.require(np.asarray(X).T, np.float32, ["C", "W"])

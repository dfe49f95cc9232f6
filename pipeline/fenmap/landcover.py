"""`fenmap train` and `fenmap classify` as functions. Applying a saved model imports no scikit-learn."""

import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from fenmap.classifiers.applying import MODEL_KEY, ModelMapper, water_classes
from fenmap.classifiers.archive import MOST_BYTES
from fenmap.classifiers.model import TrainedModel
from fenmap.engine.estimate import estimate
from fenmap.engine.plan import CubePlan, plan_cube, plan_map, split_options
from fenmap.engine.run import Output, run_maps
from fenmap.errors import InputError, unknown
from fenmap.sources import split_names
from fenmap.store.objects import Objects


def load_model(source: Any) -> TrainedModel:
    """From a file that `train` wrote, or from a store that was made with it."""
    if isinstance(source, TrainedModel):
        return source
    if not isinstance(source, str | PathLike):
        raise InputError(f"A model comes from fenmap.train. Pass the {type(source).__name__} to that as its method.")
    if (path := Path(source).expanduser()).is_file():
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{source} is over {MOST_BYTES >> 30} GiB, which is the limit for a model.")
        return TrainedModel.from_bytes(path.read_bytes(), source)
    if (content := Objects.at(source).read_bytes([MODEL_KEY])[0]) is None:
        raise InputError(f"There is no model at {source}. Make one with `fenmap train`.")
    return TrainedModel.from_bytes(content, source)


def classify(
    source: Any,
    output: str | PathLike | None = None,
    *,
    model: Any = None,
    method: str | None = None,
    confidence: bool = False,
    majority: int = 1,
    any_level: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    dry_run: bool = False,
    cluster: Any = None,
    zarr_format: Literal[2, 3] = 3,
    progress: bool = True,
    **options: Any,
) -> Any:
    """Map land cover: 1 and up for the classes, 0 unclassified, 255 unobserved.

    With an `output` it writes a store and returns its summary. Without, it returns a DataArray, lazy if the cube is.

    Args:
        source: Anything that `load` takes, or any Dataset on (y, x) or (time, y, x).
        model: From `train`, or its file.
        method: In place of a model: kmeans, fuzzy-cmeans or agglomerative, with the number of `classes`. Given
            `labels`, any method of `train`.
        confidence: Add a layer of how sure the classifier is, in percent.
        majority: The side of a majority filter's square, such as 3.
        any_level: Apply the model to another processing level than it was trained on.
        **options: Those of `load`, and with a method those of `train`.
    """
    started = time.monotonic()
    if isinstance(output, TrainedModel) and model is None:
        model, output = output, None
    if (model is None) == (method is None):
        raise InputError("Give either a --model from `fenmap train`, or a --method such as kmeans with --classes.")
    reading, learning = split_options(options)
    mapper_of = partial(ModelMapper, confidence=confidence, majority=majority, any_level=any_level)
    if model is not None:
        for name in learning:
            raise InputError(f"The model is already trained, so it takes no '{name}'.")
        mapper = mapper_of(model=load_model(model))
        cube = cube_for(source, reading, dry_run, mapper.preparation)
    else:
        cube = cube_for(source, reading, dry_run)
        from fenmap.training import learn

        kept = None if output is None or overwrite else _model_in(output)
        model = learn(
            cube, method, seed=seed, cluster=cluster, progress=progress, dry_run=dry_run, kept=kept, **learning
        )
        if dry_run:
            return model
        mapper = mapper_of(model=model)
    destination = None if output is None else Output(output, overwrite, zarr_format, cluster, progress)
    if isinstance(cube, CubePlan) and (destination or dry_run):
        plan = plan_map(cube, mapper.model.method, mapper, seed)
        return run_maps(plan, destination, started) if destination and not dry_run else estimate(plan)
    from fenmap.arrays import mapped, saving

    array = mapped(cube, mapper.model.method, mapper, seed)
    return saving.save(array, destination) if destination else array


def water_mapper(
    model: TrainedModel, water_class: str | Sequence[str] | None = None, probability: bool = False, majority: int = 1,
    any_level: bool = False, **others: Any,
) -> ModelMapper:  # fmt: skip
    for name in others:
        raise unknown("option for a model", name, ["water_class", "probability", "majority", "any_level"])
    water = water_classes(model, split_names(water_class))
    return ModelMapper(model=model, confidence=probability, majority=majority, any_level=any_level, water=water)


def cube_for(source: Any, options: dict[str, Any], dry_run: bool, preparation: dict[str, Any] | None = None) -> Any:
    """A plan, or else the user's own Dataset. With no model to ask for a `preparation`, raw counts will do."""
    if "xarray" in sys.modules and isinstance(source, sys.modules["xarray"].DataArray | sys.modules["xarray"].Dataset):
        from fenmap.arrays import plan_or_cube

        for name in options:
            raise InputError(f"A cube is already loaded, so it takes no '{name}'. Give that to fenmap.load.")
        return plan_or_cube(source)
    return plan_cube(source, dry_run=dry_run, **(preparation or {"uncalibrated": True}) | options)


def _model_in(store: str | PathLike) -> TrainedModel | None:
    with suppress(InputError):
        return load_model(store)
    return None

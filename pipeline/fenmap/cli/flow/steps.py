"""One step of a flow. Its keys and their types are read from the command line's own definitions."""

import inspect
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_origin

import pydantic
from typer.models import ArgumentInfo

from fenmap.cli import app
from fenmap.errors import InputError, redact
from fenmap.period import read_period

Value = str | list[str]

# Besides a command's argument.
_READ = ("labels", "reference", "model", "bodies", "zones", "volumes", "coastline", "like", "mask_file", "dem", "show")
_WRITTEN = ("output", "out", "plots", "difference", "table")


@dataclass(frozen=True)
class Key:
    parameter: str
    flag: str  # empty for an argument
    kind: Any
    is_required: bool
    is_period: bool

    def convert(self, value: Value) -> Any:
        """As if it had been typed after the command."""
        if self.parameter == "features" and isinstance(value, list) and not re.search("[,=]", "".join(value)):
            value = ",".join(value)  # one set, as in Python
        if any(get_origin(kind) is list for kind in (self.kind, *get_args(self.kind))):
            value = [value] if isinstance(value, str) else value
        elif isinstance(value, list):
            value = ("/" if self.is_period else ",").join(value)
        if self.is_period:
            read_period(value)
        try:
            return pydantic.TypeAdapter(self.kind).validate_python(value)
        except pydantic.ValidationError as error:
            problem = error.errors()[0]["msg"].removeprefix("Input ").partition(", unable")[0]
            raise InputError(f"'{value}' {problem}.") from None


@cache
def commands() -> dict[str, Callable[..., None]]:
    found = {one.name or one.callback.__name__: one.callback for one in app.registered_commands if one.callback}
    return {name: command for name, command in found.items() if name != "run"}


@cache
def keys_of(command: str) -> dict[str, Key]:
    """By their long flags, with underscores."""
    keys = {}
    for name, parameter in inspect.signature(commands()[command]).parameters.items():
        kind, about = get_args(parameter.annotation)
        flags = (flag for flag in (about.default, *(about.param_decls or ())) if str(flag).startswith("--"))
        flag = next(flags, f"--{name.replace('_', '-')}").partition("/")[0]
        is_required, is_period = parameter.default is parameter.empty, about.metavar == "PERIOD"
        keys[key_name(flag)] = Key(name, "" if isinstance(about, ArgumentInfo) else flag, kind, is_required, is_period)
    return keys


def key_name(typed: str) -> str:
    return typed.lstrip("-").replace("-", "_").lower()


@dataclass(frozen=True)
class Step:
    command: str
    values: dict[str, Any]

    @property
    def keys(self) -> dict[str, Key]:
        return keys_of(self.command)

    def run(self, **shared: Any) -> None:
        """Those of the `shared` options that are set go to the command, if it has them."""
        values = self.values | {key: value for key, value in shared.items() if value and key in self.keys}
        commands()[self.command](**{self.keys[key].parameter: value for key, value in values.items()})

    def reads(self) -> Iterator[tuple[str, Path]]:
        """Leaves out addresses, patterns and what may be the name of a catalog."""
        for key, value in self._texts():
            is_read = key in _READ or not self.keys[key].flag
            if is_read and re.search(r"[./]", value) and not re.search(r"[:*?\[]", value):
                yield key, Path(value)

    def writes(self) -> Iterator[Path]:
        return (Path(value) for key, value in self._texts() if key in _WRITTEN)

    def _texts(self) -> Iterator[tuple[str, str]]:
        for key, value in self.values.items():
            yield from ((key, str(one)) for one in (value if isinstance(value, list) else [value]))

    def __str__(self) -> str:
        words = ["fenmap", self.command]
        for key, text in self._texts():
            flag, value = self.keys[key].flag, self.values[key]
            if isinstance(value, bool):
                words.append(flag if value else f"--no-{flag[2:]}")
            else:
                words += filter(None, [flag, redact(text)])
        return shlex.join(words)

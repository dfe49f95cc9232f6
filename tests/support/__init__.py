"""Scenes, servers and shortcuts shared by the tests."""

import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import xarray as xr

from fenmap import cli

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
DATA = SHARED / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="needs the reference data in ../shared")


def run(*arguments):
    """The CLI, in this process."""
    out, err = StringIO(), StringIO()
    with (
        patch.object(sys, "argv", ["fenmap", *map(str, arguments)]),
        patch.object(cli, "gc"),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as stop,
    ):
        cli.main()
    return SimpleNamespace(status=stop.value.code, out=out.getvalue(), err=err.getvalue())


def start(*arguments, **options):
    """The CLI, as a process."""
    return subprocess.Popen([sys.executable, "-m", "fenmap", *map(str, arguments)], **options)


def mapped(source, store, *options):
    result = run("water", source, "-o", store, *options)
    assert result.status == 0, result.err
    return stored(store)


def stored(store):
    return xr.open_zarr(store, mask_and_scale=False).load()


def refused(*arguments):
    """The message of a command that must end as bad input."""
    result = run(*arguments)
    assert result.status == 2, result
    return result.err

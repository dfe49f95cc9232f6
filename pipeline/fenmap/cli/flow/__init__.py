"""`fenmap run`."""

from typing import Annotated, Any

import typer

from fenmap.cli.options import WORK, given, option, report, with_options
from fenmap.errors import InputError

_OPTIONS = {
    "start": option(int, "The number of the first step to run. Default: 1.", "N"),
    "dry_run": option(bool, "Check the flow and show its steps.", None, "--dry-run"),
    "overwrite": option(bool, "Let every step replace its output.", None, "--overwrite"),
    "cluster": WORK["cluster"],
}


@with_options({"Options": _OPTIONS})
def run(
    flow: Annotated[str, typer.Argument(help="A YAML file of inputs and steps.", metavar="FLOW.yaml")],
    settings: Annotated[
        list[str] | None, typer.Option("--set", help="An input of the flow. Repeat it for more.", metavar="NAME=VALUE")
    ] = None,
    **options: Any,
) -> None:
    """Run several commands from one file, which is checked whole before any of them starts.

    Example: fenmap run lake.yaml --set scenes=downloads --set labels=survey.gpkg
    """
    from fenmap.cli.flow.running import run

    inputs: dict[str, list[str]] = {}
    for setting in settings or ():
        name, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, not '{setting}'.")
        inputs.setdefault(name.strip(), []).append(value)
    report(run(flow, {name: many if many[1:] else many[0] for name, many in inputs.items()}, **given(options)))


COMMANDS = (run,)

"""Options that several commands share. Each one is the keyword of the same name in Python."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

BAD_INPUT, GAPS = 2, 3  # exit statuses

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is at the output.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the plan and read no pixel.")]
Source = Annotated[
    list[str],
    typer.Argument(
        help="A catalog (such as earth-search), a STAC API or file, downloaded products, or GeoTIFFs.", metavar="SOURCE"
    ),
]
Options = dict[str, tuple[Any, dict[str, Any]]]


def option(kind: Any, text: str, metavar: str | None = None, *flags: str) -> tuple[Any, dict[str, Any]]:
    return kind, {"help": text, "metavar": metavar, "flags": flags}


SEARCH = {
    "aoi": option(str, "The area: W,S,E,N in degrees, or a vector file.", "AREA"),
    "dates": option(str, "2024, 2024-03 or 2024-01-15/2024-06-30.", "PERIOD"),
    "collection": option(str, "Collection ids, separated by commas.", "IDS"),
    "max_cloud": option(float, "Skip scenes with more cloud. Default: keep all.", "PERCENT"),
}
FILES = {
    "sensor": option(str, "sentinel-2, or landsat-4 to landsat-9.", "NAME"),
    "bands": option(str, "A stack's layers in order, such as green,skip,nir,scl.", "NAMES"),
    "scale": option(float, "Reflectance = count x scale + offset.", "NUMBER"),
    "offset": option(float, "In reflectance, such as -0.1.", "NUMBER"),
}
GRID = {
    "crs": option(str, "Default: the scenes' own, else UTM or equal-area.", "CRS"),
    "resolution": option(float, "Pixel size in the units of the CRS.", "SIZE"),
    "like": option(str, "Reuse the grid of a store or a GeoTIFF.", "STORE"),
}
PREPARATION = {
    "cloud_buffer": option(float, "Also mask this far around cloud and shadow. Default: 0.", "METRES"),
    "screen": option(
        bool, "Find cloud, shadow and snow. Default: in products with no mask.", None, "--screen/--no-screen"
    ),
    "mask_file": option(str, "A raster that is 0 wherever the ground may be mapped.", "FILE"),
    "dem": option(str, "Mask terrain: a file, or planetary-computer/cop-dem-glo-30.", "DEM"),
    "max_slope": option(float, "With --dem. Default: 15.", "DEGREES"),
    "rayleigh": option(bool, "Remove molecular haze from Level-1. Default: on.", None, "--rayleigh/--no-rayleigh"),
    "mask": option(str, "Classes to mask, such as cloud,snow, or none.", "CLASSES"),
}
COMPOSITE = {
    "composite": option(bool, "Use the cloud-free median of all dates.", None, "--composite"),
    "composite_by": option(str, "Use such a median for each year or month.", "year|month"),
}
APPLYING = {
    "majority": option(int, "Give each pixel the commonest class in a square of this side, such as 3.", "PIXELS"),
    "any_level": option(bool, "Apply the model to another processing level than its own.", None, "--any-level"),
}
WORK = {
    "cluster": option(str, "local, gateway, a scheduler's address, or a cluster file.", "WHERE"),
    "chunk": option(int, "Tile edge. Default: 2048.", "PIXELS"),
    "seed": option(int, "The same seed gives the same map. Default: 0.", "N"),
    "zarr_format": option(int, "2 for older GIS programs. Default: 3.", "N"),
    "requester_pays": option(bool, "Accept AWS's bill for reading such buckets.", None, "--requester-pays"),
}
WATERDETECT = {
    "features": option(list[str], "A feature set, such as mndwi,ndwi,swir22. Repeat it to vote.", "NAMES"),
    "min_votes": option(int, "Feature sets that must agree. Default: over half.", "N"),
    "linkage": option(str, "average (default), ward, single or complete.", "NAME"),
    "min_clusters": option(int, "Default: 2.", "K"),
    "max_clusters": option(int, "Default: 7.", "K"),
    "k_score": option(str, "calinski-harabasz (default) or silhouette.", "NAME"),
    "rule": option(str, "maxmbwi (default), maxmndwi, maxndwi, minnir, minmir or minmir2.", "NAME"),
    "clip": option(str, "Limits on water, such as 'mndwi>-0.1,swir22<0.075', or none.", "LIMITS"),
    "save_clusters": option(bool, "Also store the cluster image.", None, "--save-clusters"),
}


def with_options(panels: dict[str, Options]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add options to a command that takes `**options`, under a heading each."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        signature = inspect.signature(command)
        parameters = [one for one in signature.parameters.values() if one.kind != one.VAR_KEYWORD]
        for panel, options in panels.items():
            for name, (kind, about) in options.items():
                option = typer.Option(
                    *about["flags"], help=about["help"], metavar=about["metavar"], rich_help_panel=panel
                )
                annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
                parameters.append(
                    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
                )
                command.__annotations__[name] = annotation
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return command

    return decorate


def report(result: Any, after: str | None = None) -> None:
    """Print what a command made, and exit with its own status if that has gaps."""
    print(result, *filter(None, [after]), sep="\n")
    if not getattr(result, "complete", True):
        raise typer.Exit(GAPS)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Only what the user typed, so that defaults are written once, in the Python functions."""
    return {name: value for name, value in options.items() if value is not None and value != []}

"""Band names, and what each sensor calls them."""

import re
from collections.abc import Iterable

from fenmap.errors import unknown

BANDS = (
    "coastal", "blue", "green", "red", "rededge1", "rededge2", "rededge3",
    "nir", "nir08", "swir16", "swir22", "lwir",
)  # fmt: skip
# No file holds the sharpened thermal band: it is made on request, from these.
SHARP, SHARP_SOURCES = "lwir_sharp", ("lwir", "swir22", "swir16", "nir")

_TM = {"1": "blue", "2": "green", "3": "red", "4": "nir", "5": "swir16", "6": "lwir", "7": "swir22"}
# Sensor -> band number -> name. None marks a band that fenmap has no use for.
NUMBERS: dict[str, dict[str, str | None]] = {
    "msi": {
        "1": "coastal", "2": "blue", "3": "green", "4": "red", "5": "rededge1", "6": "rededge2",
        "7": "rededge3", "8": "nir", "8a": "nir08", "9": None, "10": None, "11": "swir16", "12": "swir22",
    },
    "oli": {
        "1": "coastal", "2": "blue", "3": "green", "4": "red", "5": "nir", "6": "swir16",
        "7": "swir22", "8": None, "9": None, "10": "lwir", "11": None,
    },
    "etm": {**_TM, "61": "lwir", "62": "lwir", "8": None},
    "tm": {**_TM},
}  # fmt: skip

_SENSORS = {
    "msi": r"msi|s2[a-d]?|sentinel2[a-d]?",
    "oli": r"oli(tirs)?|l[co]?0?[89]|landsat0?[89]",
    "etm": r"etm|le?0?7|landsat0?7",
    "tm": r"tm|lt?0?[45]|landsat0?[45]",
}
_SYNONYMS = {
    "aero": "coastal", "aerosol": "coastal", "coastalaerosol": "coastal",
    "nir1": "nir", "nir2": "nir08", "narrownir": "nir08",
    "swir1": "swir16", "mir": "swir16", "swir2": "swir22", "mir2": "swir22",
    "lwir11": "lwir", "thermal": "lwir", "tir": "lwir", "lwirsharp": SHARP,
    "rededg1": "rededge1", "rededg2": "rededge2", "rededg3": "rededge3",
}  # fmt: skip
# How a message names each processing level. None is reflectance of a level that is not known.
LEVELS = {
    "surface": "surface reflectance",
    "toa": "top-of-atmosphere reflectance",
    "rayleigh": "Rayleigh-corrected top-of-atmosphere reflectance",
    "counts": "raw counts",
    "values": "values that are not reflectance",
    None: "reflectance",
}


def _plain(text: str) -> str:
    return re.sub(r"[^a-z0-9]", "", text.lower())


def find_sensor(text: str) -> str | None:
    """The sensor meant by a platform or instrument name in any spelling."""
    return next((name for name, pattern in _SENSORS.items() if re.fullmatch(pattern, _plain(text))), None)


def sensor_name(text: str) -> str:
    if sensor := find_sensor(text):
        return sensor
    raise unknown("sensor", text, ["sentinel-2", *(f"landsat-{n}" for n in (4, 5, 7, 8, 9))])


def band_number(label: str) -> str | None:
    """'8a' for B8A, '3' for B03, SR_B3 or band3."""
    if label.lower() in ("b61", "b62"):  # the two gains of ETM+'s thermal band
        return label[1:]
    match = re.fullmatch(r"(?:sr|st|sre|fre)?b(?:and)?0?(8a|1[0-2]|[1-9])(?:[126]0m)?", _plain(label))
    return match[1] if match else None


def find_band(label: str, sensor: str | None = None) -> str | None:
    """The band meant by a name, a synonym or, given the sensor, a band number."""
    if sensor and (number := band_number(label)):
        return NUMBERS[sensor].get(number)
    name = _SYNONYMS.get(_plain(label), _plain(label))
    return name if name in (*BANDS, SHARP) else None


def named_columns(titles: Iterable[str], sensor: str | None = None) -> dict[str, str]:
    """A table's titles by the band that each is, or else by themselves."""
    titles = list(titles)
    named = {find_band(str(title), sensor) or title: title for title in titles}
    return named if len(named) == len(titles) else {title: title for title in titles}

"""What the paths of loose files say: band, sensor, date, and which files make one scene."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import date, timedelta
from pathlib import PurePath

from fenmap.bands import band_number, find_band, find_sensor

MASK_NAMES = {"scl": "scl", "qa_pixel": "qa_pixel", "pixel_qa": "pixel_qa", "fmask": "hls_fmask"}
# Previews and quality layers that come with band files, and look like them.
_EXTRAS = re.compile(r"(^|_)(TCI|PVI|QKL|GM|MSK|QA_AEROSOL|SR_AEROSOL)(_|$)", re.IGNORECASE)
_DATED_FOLDERS = 3  # how far up a date is looked for


def is_extra(path: PurePath) -> bool:
    return bool(_EXTRAS.search(path.stem))


def split_band(path: PurePath) -> tuple[PurePath, str | None]:
    """'a/R10m/T18SVG_B03_10m.tif' -> 'a/T18SVG' and 'B03'. A number beats a word such as 'green'."""
    stem = re.sub(r"_[126]0m$", "", path.stem)
    folder = path.parents[1] if re.fullmatch(r"R[126]0m", path.parent.name) else path.parent
    tokens = list(re.finditer(r"[A-Za-z0-9]+", stem))
    spans = [(a.start(), b.end()) for gap in (1, 0) for a, b in reversed(list(zip(tokens, tokens[gap:], strict=False)))]
    for names_a_band in (band_number, lambda label: label.lower() in MASK_NAMES, find_band):
        for start, end in spans:
            if names_a_band(stem[start:end]):
                return folder / (stem[:start] + stem[end:]).strip("_-. "), stem[start:end]
    return folder / stem, None


def scene_ids(scenes: Iterable[PurePath]) -> dict[PurePath, str]:
    """A scene's name and as few of its folders as give its date and tell it apart, so that data can move."""
    depths = {
        scene: next((depth for depth, part in enumerate(_nearest(scene), 1) if _find_date(part)), 2) for scene in scenes
    }
    while True:
        ids = {scene: "_".join(scene.parts[::-1][:depth]) for scene, depth in depths.items()}
        uses = Counter(ids.values())
        if not (clashing := [s for s, name in ids.items() if uses[name] > 1 and depths[s] < len(s.parts)]):
            return ids
        depths |= {scene: depths[scene] + 1 for scene in clashing}


def _nearest(scene: PurePath) -> tuple[str, ...]:
    return scene.parts[::-1][: 1 + _DATED_FOLDERS]


def find_day(scene: PurePath, tags: dict[str, str]) -> date | None:
    """From the name, a tag or the nearest folder. TIFFTAG_DATETIME is only when the file was saved."""
    stated = [value for key, value in tags.items() if re.search(r"^date|acqui|sensing", key, re.IGNORECASE)]
    return next(filter(None, map(_find_date, (scene.name, *stated, *_nearest(scene)))), None)


def _find_date(text: str) -> date | None:
    for year, _, month, day in re.findall(r"(?<!\d)(19[89]\d|20\d\d)([-_.]?)([01]\d)\2([0-3]\d)(?!\d)", text):
        try:
            return date(int(year), int(month), int(day))
        except ValueError:
            continue
    # The day of the year, as in HLS names and old Landsat ones.
    ordinal = re.search(r"(?<!\d)(20\d\d)([0-3]\d\d)T\d{6}", text) or re.search(
        r"L[CTEO][4-8]\d{6}(\d{4})(\d{3})", text
    )
    return date(int(ordinal[1]), 1, 1) + timedelta(int(ordinal[2]) - 1) if ordinal else None


def guess_sensor(scene: PurePath, labels: list[str]) -> str | None:
    text = "/".join(_nearest(scene)[:2]).lower().replace("hls.l30", "oli")
    words = re.findall(r"(?:sentinel|landsat)[-_]?\d|l[cte][4-8](?=\d{13})|[a-z0-9]+", text)
    # "L1" and "L2" are levels, and "S2" can be SWIR 2: only longer words are trusted.
    named = next((sensor for word in words if len(word) > 2 and (sensor := find_sensor(word))), None)
    numbers = {band_number(label) for label in labels}
    padded = any(re.fullmatch(r"B0\d", label, re.IGNORECASE) for label in labels)
    return "msi" if numbers & {"8a", "12"} or (named is None and padded and "8" in numbers) else named

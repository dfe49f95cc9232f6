"""Adding days to a store. An earlier day moves every later one, so the moves are journalled."""

from collections.abc import Sequence
from datetime import date

import zarr

from fenmap.store.objects import Objects
from fenmap.store.schema import time_folder, write_days

_JOURNAL = "records/journal.json"


def add_days(
    objects: Objects, group: zarr.Group, layers: Sequence[str], old: Sequence[str], new: Sequence[str]
) -> None:
    """`old` and `new` are all the store's days, before and after, in order."""
    objects.write(_JOURNAL, {"old": list(old), "new": list(new), "unmoved": len(old)})
    replay(objects, group, layers)


def is_moving(objects: Objects) -> bool:
    return objects.exists(_JOURNAL)


def replay(objects: Objects, group: zarr.Group, layers: Sequence[str]) -> None:
    """Finish a journalled change, however often it is interrupted.

    Days move up, the last first. A day's old chunks stay intact until the journal says it has moved.
    """
    if (journal := objects.read(_JOURNAL)) is None:
        return
    old, places = journal["old"], {day: index for index, day in enumerate(journal["new"])}
    arrays = [zarr.open_array(objects.store, path=name, mode="r+") for name in layers]
    for array in arrays:
        array.resize((len(places), *array.shape[1:]))
    for index in reversed(range(journal["unmoved"])):
        if places[old[index]] == index:
            break
        for array in arrays:
            objects.mirror(time_folder(array, index), time_folder(array, places[old[index]]))
        objects.write(_JOURNAL, journal | {"unmoved": index})
    for day in places.keys() - old:
        for array in arrays if places[day] < len(old) else []:
            objects.delete(objects.keys(time_folder(array, places[day])))
    write_days(group, "time", [date.fromisoformat(day) for day in places])
    dates = group.attrs["dates"]
    group.attrs["dates"] = {day: dates.get(day, {"scenes": {}, "complete": False}) for day in places}  # type: ignore[union-attr]
    objects.delete([_JOURNAL])

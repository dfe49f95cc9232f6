"""Tasks, and feeding them to workers a few at a time."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from datetime import date
from queue import SimpleQueue

from odc.geo.geobox import GeoBox

from fenmap.cube.window import Window
from fenmap.engine.blocks import Fit, SceneWork, map_tile
from fenmap.engine.tally import tally
from fenmap.engine.workers import Workers
from fenmap.store.base import Record, check_visible
from fenmap.store.water import DayWriter, save_fit


@dataclass(frozen=True, repr=False)
class FitScene:
    scene: SceneWork
    writer: DayWriter

    def __call__(self) -> Fit:
        check_visible(self.writer.objects)
        fit = self.scene.fit()
        if "model" in fit:
            save_fit(self.writer.objects, self.scene.fingerprint, fit)
        return fit


@dataclass(frozen=True, repr=False)
class MapTiles:
    """Maps and writes some tiles of one day. Pixels go from worker to store; only records come back."""

    tiles: dict[Window, list[SceneWork]]
    grid: GeoBox
    writer: DayWriter
    shared: tuple[SceneWork, ...]  # the scenes that other tasks need too, and that are fitted beforehand
    fits: dict[str, Fit] = field(default_factory=dict)

    def __call__(self) -> dict[Window, Record]:
        check_visible(self.writer.objects)
        fits, records = dict(self.fits), {}
        names = [name for name in self.writer.arrays if name != "flags"]
        for window, scenes in self.tiles.items():
            for scene in scenes:
                if scene.fingerprint not in fits:
                    fits[scene.fingerprint] = FitScene(scene, self.writer)()
            tile = map_tile(window, scenes, fits, names)
            records[window] = {
                "scenes": {scene.id: scene.fingerprint for scene in scenes},
                "failures": tile.failures,
                **tally(tile.layers["water"], self.grid, window),
            }
            self.writer.write(window, tile.layers, records[window])
        return records


def run_jobs(jobs: Iterable[MapTiles], workers: Workers) -> Iterator[tuple[MapTiles, dict[Window, Record]]]:
    """Yield each job with its records as it ends.

    Only a few jobs a worker are ever in hand, so memory does not grow with the run. A job enters
    early enough for its scenes to be fitted while those before it are mapped.
    """
    upcoming = iter(jobs)
    waiting: deque[MapTiles] = deque()
    running: dict[Future, MapTiles] = {}
    fitting: dict[date, dict[str, Future]] = {}
    ended: SimpleQueue[Future] = SimpleQueue()

    def submit(task: FitScene | MapTiles) -> Future:
        future = workers.executor.submit(task)
        future.add_done_callback(ended.put)
        return future

    while True:
        while len(waiting) + len(running) < 2 * workers.slots() + 2 and (job := next(upcoming, None)):
            waiting.append(job)
            # Days come in order, so the fits of a day with no job waiting are not needed again.
            fitting = {day: fitting.get(day, {}) for day in {queued.writer.day for queued in waiting}}
            for scene in job.shared:
                if scene.fingerprint not in fitting[job.writer.day]:
                    fitting[job.writer.day][scene.fingerprint] = submit(FitScene(scene, job.writer))
        for _ in range(len(waiting)):
            job = waiting.popleft()
            fits = {scene.fingerprint: fitting[job.writer.day][scene.fingerprint] for scene in job.shared}
            if all(fit.done() for fit in fits.values()):
                running[submit(replace(job, fits=job.fits | {key: fit.result() for key, fit in fits.items()}))] = job
            else:
                waiting.append(job)
        if not (waiting or running):
            return
        if (future := ended.get()) in running:
            yield running.pop(future), future.result()

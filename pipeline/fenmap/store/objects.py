"""Small objects in a Zarr store, on disk or on object storage."""

import asyncio
import json
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from zarr.abc.store import Store
from zarr.core.buffer import default_buffer_prototype
from zarr.core.sync import collect_aiterator, sync
from zarr.storage import LocalStore, ObjectStore

from fenmap.errors import InputError


@dataclass(frozen=True)
class Objects:
    location: str
    store: Store

    @classmethod
    def at(cls, location: str | PathLike) -> "Objects":
        if "://" not in str(location):
            path = Path(location).expanduser().absolute()  # workers have their own working directory
            return cls(str(path), LocalStore(path))
        from obstore.exceptions import BaseError
        from obstore.store import from_url

        try:
            return cls(str(location), ObjectStore(from_url(str(location))))
        except BaseError as error:
            raise InputError(f"Cannot use {location} as a store: {error}") from None

    @property
    def path(self) -> Path | None:
        return self.store.root if isinstance(self.store, LocalStore) else None

    def names(self, folder: str = "") -> list[str]:
        """Leaves out what a killed process had half written."""
        return [name for name in collect_aiterator(self.store.list_dir(folder)) if not name.endswith(".partial")]

    def exists(self, key: str) -> bool:
        return sync(self.store.exists(key))

    def read(self, key: str) -> Any:
        return self.read_many([key])[0]

    def read_many(self, keys: Iterable[str]) -> list[Any]:
        """JSON values; None where there is no object."""
        if self.path and not self.path.is_dir():
            return [None for _ in keys]
        buffers = _together(self.store.get(key, default_buffer_prototype()) for key in keys)
        return [None if buffer is None else json.loads(buffer.to_bytes()) for buffer in buffers]

    def write(self, key: str, value: Any) -> None:
        sync(self.store.set(key, default_buffer_prototype().buffer.from_bytes(json.dumps(value).encode())))

    def delete(self, keys: Iterable[str]) -> None:
        _together(map(self.store.delete, keys))

    def keys(self, folder: str) -> list[str]:
        return list(collect_aiterator(self.store.list_prefix(folder)))

    def mirror(self, source: str, target: str) -> None:
        """Make one folder hold exactly what another does."""

        async def copy(key: str) -> None:
            if (buffer := await self.store.get(key, default_buffer_prototype())) is not None:
                await self.store.set(target + key.removeprefix(source), buffer)

        self.delete(self.keys(target))
        _together(map(copy, self.keys(source)))


def _together(calls: Iterable[Any], at_once: int = 32) -> list[Any]:
    async def run() -> list[Any]:
        slots = asyncio.Semaphore(at_once)

        async def limited(call: Any) -> Any:
            async with slots:
                return await call

        return await asyncio.gather(*map(limited, calls))

    return sync(run())

"""Where tasks run: this machine's threads, or a Dask cluster."""

import logging
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import dask.config
from cachetools.func import ttl_cache
from dask.system import CPU_COUNT
from dask.threaded import ContextAwareThreadPoolExecutor

from fenmap.errors import InputError, unknown

T = TypeVar("T")

_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Workers:
    executor: Executor
    slots: Callable[[], int]  # how many tasks run at once; it changes as a cluster scales
    client: Any = None

    def map(self, tasks: Iterable[Callable[[], T]]) -> Iterator[T]:
        """Results in order, with only a few tasks in hand at a time."""
        running: deque[Future[T]] = deque()
        for task in tasks:
            running.append(self.executor.submit(task))
            if len(running) > self.slots() * (2 if self.client else 1):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


@contextmanager
def connect(cluster: Any = None, threads: int = CPU_COUNT) -> Iterator[Workers]:
    """Shuts down what it started, and only that."""
    with ExitStack() as stack:
        if client := _client(cluster, stack):
            slots = ttl_cache(ttl=2)(lambda: max(sum(client.nthreads().values()), 1))
            workers = Workers(client.get_executor(pure=False), slots, client)
            stack.callback(workers.executor.shutdown, wait=False)
        else:
            serial = dask.config.get("scheduler", None) in ("sync", "synchronous", "single-threaded")
            count = 1 if serial else dask.config.get("num_workers", None) or threads
            workers = Workers(ContextAwareThreadPoolExecutor(count), lambda: count)
            stack.callback(workers.executor.shutdown, cancel_futures=True)
        yield workers


def _client(cluster: Any, stack: ExitStack) -> Any:
    if cluster == "threads" or (cluster is None and "distributed" not in sys.modules):
        return None
    import distributed

    if cluster is None:
        try:
            return distributed.default_client()
        except ValueError:
            return None
    if isinstance(cluster, distributed.Client):
        return cluster
    if cluster == "local":
        local = distributed.LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=logging.ERROR)
        cluster = stack.enter_context(local)
    elif isinstance(cluster, str) and ":" not in cluster:
        raise unknown("cluster", cluster, ["threads", "local", "tcp://HOST:PORT"])
    try:
        return stack.enter_context(distributed.Client(cluster, timeout=_CONNECT_SECONDS, set_as_default=False))
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {cluster}. Check the address. ({error})") from None

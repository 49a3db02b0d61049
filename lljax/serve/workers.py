"""Threads that do a server's blocking work, each from a bounded queue."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

from fastapi import HTTPException

MAX_QUEUED_READS = 64
MAX_QUEUED_WRITES = 16


class _Job(NamedTuple):
    """A queued call of `function(items, **options)`, whose result goes to `future`."""

    function: Callable[..., Any]
    items: list[Any]
    options: dict[str, Any]
    future: Future[Any]


class Worker:
    """One thread, which merges queued calls with the same function and options into one batch.

    Args:
        max_queued: The number of calls that may wait. Any further one is refused with status 503.
    """

    def __init__(self, max_queued: int):
        self._queue: queue.Queue[_Job] = queue.Queue(max_queued)
        threading.Thread(target=self._work, daemon=True).start()

    async def call(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Returns `function(*arguments, **options)`, which is run on the thread by itself."""
        # Each lambda is a different function, so this job is never merged with another.
        (result,) = await self.batched(lambda _: [function(*arguments, **options)], [None])
        return result

    async def batched(self, function: Callable[..., Any], items: list[Any], **options: Any) -> Any:
        """Returns `function(items, **options)`, where `function` gives a result for each item."""
        future: Future[Any] = Future()
        try:
            self._queue.put_nowait(_Job(function, items, options, future))
        except queue.Full:
            message = f"The server is busy: {self._queue.maxsize} requests wait. Try again."
            raise HTTPException(503, message, {"Retry-After": "1"}) from None
        return await asyncio.wrap_future(future)

    def _work(self) -> None:
        while True:
            jobs = [self._queue.get()]
            with contextlib.suppress(queue.Empty):
                while len(jobs) < self._queue.maxsize:
                    jobs.append(self._queue.get_nowait())
            # This drops the jobs whose requests were cancelled while they waited.
            jobs = [job for job in jobs if job.future.set_running_or_notify_cancel()]
            while jobs:
                first = jobs[0]
                _run_batch([job for job in jobs if _can_merge(job, first)])
                jobs = [job for job in jobs if not _can_merge(job, first)]


def _can_merge(job: _Job, other: _Job) -> bool:
    # Options are compared by their repr, since True equals 1 but is a different filter.
    return job.function == other.function and repr(job.options) == repr(other.options)


def _run_batch(jobs: list[_Job]) -> None:
    """Runs jobs as one call, and gives each job the results for its own items."""
    first = jobs[0]
    items = [item for job in jobs for item in job.items]
    try:
        results = iter(first.function(items, **first.options))
    except Exception as error:
        if len(jobs) == 1:
            first.future.set_exception(error)
            return
        # The jobs are run again one by one, so that one request's mistake fails no other.
        for job in jobs:
            _run_batch([job])
    else:
        for job in jobs:
            job.future.set_result([next(results) for _ in job.items])

"""What a run shows while it works: progress bars, `metrics.jsonl` and TensorBoard events."""

import contextlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import jax
from etils import epath
from tqdm import tqdm

from lljax import store
from lljax.run_folder import RunFolder
from lljax.training import hosts
from lljax.training.background import in_background

_BUCKET_SECONDS = 60  # A file in a bucket can only be written anew, and not often.
_TRACED_CALLS = range(1, 3)  # The first compiles. Two show the gap between them as well.


class _Lines(tqdm):
    @staticmethod
    def status_printer(file: Any) -> Callable[[str], None]:
        return lambda status: print(status, file=file, flush=True)


def progress_bar(description: str, total: int, unit: str, initial: int = 0) -> tqdm:
    """A bar with the time remaining. A log file gets a line of it now and then."""
    terminal = sys.stderr.isatty()
    return (tqdm if terminal else _Lines)(
        desc=description,
        total=total,
        initial=initial,
        unit=unit,
        mininterval=0.2 if terminal else 30,
        maxinterval=60,
        delay=1,
    )


def read_rows(run_dir: epath.Path) -> list[dict[str, Any]]:
    """The rows of `metrics.jsonl`, less a last one that was cut short."""
    return [row for _, row in RunFolder(run_dir).log()]


def _lines(rows: Iterable[dict[str, Any]]) -> str:
    return "".join(json.dumps(row) + "\n" for row in rows)


class PhaseLog(contextlib.AbstractContextManager):
    """The log of one fit from `step` on. What an earlier attempt logged beyond it is dropped.

    For a run folder in a bucket, it is kept in the local folder `cache` and copied over at times.
    """

    def __init__(
        self,
        run_dir: epath.Path,
        cache: Path,
        stage: str,
        phase: str,
        step: int,
        profile: bool = False,
    ):
        self._run_dir, self._names = run_dir, {"stage": stage, "phase": phase}
        self._local = Path(run_dir) if store.is_local(run_dir) else cache
        self._events_dir = self._local / "tensorboard" / stage / phase
        self._events: Any = None
        self._copied_at = time.monotonic()
        self._copying: Future[None] | None = None
        self._sizes: dict[Path, int] = {}
        self._profile, self._calls, self._trace = profile, 0, contextlib.ExitStack()
        self._open(step)

    @hosts.on_writer
    def _open(self, step: int) -> None:
        from tensorboardX import SummaryWriter

        rows = read_rows(self._run_dir)
        kept = [row for row in rows if not self.owns(row) or row["step"] <= step]
        store.write_text(epath.Path(self._local / "metrics.jsonl"), _lines(kept))
        self._events = SummaryWriter(
            os.fspath(self._events_dir), purge_step=step + 1, filename_suffix=f".{time.time_ns()}"
        )

    def owns(self, row: dict[str, Any]) -> bool:
        return self._names.items() <= row.items()

    @property
    def ends_trace(self) -> bool:
        """Whether the next call stops the profiler, so that those before must have finished."""
        return self._profile and self._calls == _TRACED_CALLS.stop

    def before_call(self) -> None:
        """Starts and stops the profiler, on the writer alone."""
        if self._profile and self._events and self._calls == _TRACED_CALLS.start:
            self._trace.enter_context(jax.profiler.trace(self._events_dir))
        elif self.ends_trace:
            self._trace.close()
        self._calls += 1

    def write(self, step: int, **values: Any) -> None:
        from tensorboardX.proto.summary_pb2 import Summary

        if not self._events:  # Another host is the writer.
            return
        with (self._local / "metrics.jsonl").open("a") as file:
            file.write(_lines([self._names | {"step": step} | values]))
        # The whole row is one event, since each event costs more than a small model's step.
        numbers = {name: x for name, x in values.items() if isinstance(x, int | float)}
        scalars = [Summary.Value(tag=name, simple_value=x) for name, x in numbers.items()]
        self._events.file_writer.add_summary(Summary(value=scalars), step)
        if time.monotonic() - self._copied_at > _BUCKET_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Starts to bring the run folder up to date."""
        self._copied_at = time.monotonic()
        if self._events and not store.is_local(self._run_dir):
            self._events.flush()
            self.wait()
            paths = [
                self._local / "metrics.jsonl",
                *filter(Path.is_file, self._events_dir.rglob("*")),
            ]
            sizes = {path: path.stat().st_size for path in paths}  # They only grow.
            grown = {path: path.read_bytes() for path, _ in sizes.items() - self._sizes.items()}
            self._sizes, self._copying = sizes, in_background(lambda: self._copy(grown))

    def wait(self) -> None:
        """Until what was flushed is in the run folder."""
        if self._copying:
            self._copying.result()

    def _copy(self, files: dict[Path, bytes]) -> None:
        for path, content in files.items():
            (self._run_dir / path.relative_to(self._local)).write_bytes(content)

    def __exit__(self, *_: object) -> None:
        self._trace.close()
        if self._events:
            self._events.close()
            self.flush()
            self.wait()

"""How long the watcher pauses, on clocks that only its syncs move."""

import logging
from types import SimpleNamespace

import pytest

from lljax.index.syncing import Synced
from lljax.serve import watching

QUICK = (0.0, 0.01)


class _Finished(BaseException):
    pass


@pytest.fixture
def pauses(monkeypatch):
    """The pause after each sync, given the seconds for which it waits and for which it computes."""
    monkeypatch.setattr(logging.Logger, "addFilter", lambda *_: None)

    def pauses(*syncs):
        done, slept = [], []

        def sync(_):
            if len(done) == len(syncs):
                raise _Finished
            done.append(syncs[len(done)])
            return Synced()

        clocks = SimpleNamespace(
            monotonic=lambda: sum(map(sum, done)),
            thread_time=lambda: sum(work for _, work in done),
            sleep=slept.append,
        )
        monkeypatch.setattr(watching, "time", clocks)
        with pytest.raises(_Finished):
            watching.watch(SimpleNamespace(sync=sync), ["notes"])
        return slept

    return pauses


def test_waiting_for_the_lock_does_not_lengthen_the_pause(pauses):
    assert pauses(QUICK, *[(17.0, 0.01)] * 8, QUICK) == [1] * 10


def test_a_slow_sync_does_not_lengthen_the_pause(pauses):
    assert pauses((0, 20.0), *[QUICK] * 6, (0, 60.0), (0, 60.0), QUICK) == [1] * 10


def test_a_folder_that_is_always_slow_is_looked_at_less_often(pauses):
    assert pauses(*[(0, 0.5)] * 8)[-1] == 5
    assert pauses(*[(0, 20.0)] * 8)[-1] == 30

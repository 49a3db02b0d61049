"""A memory that is written after every step, against one that a plain loop writes."""

import numpy as np
import pytest

from lljax.memory import ClassBalanced, PerClass, Reservoir, WriteRate
from lljax.training import Epochs, Problem, Table
from lljax.training.artifacts import Unwritten
from lljax.training.memories import OnlineMemory, written_memory
from lljax.training.sources import FitContext


def table(name, first):
    ids = np.arange(first, first + 24)
    return Table(name, {"train": {"inputs": ids, "labels": ids % 3}})


@pytest.mark.parametrize("policy", [Reservoir(7), ClassBalanced(8), PerClass(2), WriteRate(0.4)])
def test_each_step_draws_from_what_the_steps_before_it_have_written(policy, tmp_path):
    old = written_memory(None, table("old", 0), policy, None, (1, 0), None)
    past, data = Unwritten(tmp_path, compute=lambda: old), table("new", 100)
    main = Epochs([data], batch_size=4, epochs=2)
    context = FitContext(Problem(), (0, "new", "train"), main, 12)
    trained = main.open(context)
    replayed = OnlineMemory(data, policy, past, (2, 1), batch_size=64).open(context)

    # Each example's priority and class, as a memory that keeps everything records them.
    every = written_memory(None, data, WriteRate(1.0), past, (2, 1), None)
    held, seen = np.isin(every["inputs"], old["inputs"]), np.zeros(len(every["inputs"]), bool)
    for step in range(12):
        # A batch that is larger than the memory has all of it.
        assert {*replayed.batch(step, 1, [0])["inputs"][0]} == {*every["inputs"][held]}
        new = np.isin(every["inputs"], trained.batch(step, 1, [0])["inputs"]) & ~seen
        held, seen = held | new, seen | new
        held[held] = policy.keeps(every["priorities"][held], every["classes"][held])
    stored = written_memory(None, data, policy, past, (2, 1), None)
    assert {*stored["inputs"]} == {*every["inputs"][held]} != {*old["inputs"]}


def test_the_first_step_of_all_replays_nothing():
    data = table("new", 100)
    context = FitContext(Problem(), (0, "new", "train"), Epochs([data], batch_size=4), 6)
    replayed = OnlineMemory(data, Reservoir(7), None, (2, 0)).open(context)
    assert [replayed.batch(step, 1, [0])["weights"].sum() for step in range(3)] == [0, 4, 4]

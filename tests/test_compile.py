"""`python -m lljax.compile`, with the real TPU compiler."""

import importlib.util
import json

import jax
import numpy as np
import pytest

from lljax.training import tpu
from lljax.training.programs import Program

SMOKE = ["-m", "lljax.compile", "--gin_file=dsi_pp_nq.gin", "--gin_file=smoke.gin", "--json"]
needs_libtpu = pytest.mark.skipif(not importlib.util.find_spec("libtpu"), reason="needs [tpu]")


@pytest.fixture(autouse=True)
def whole_compiler(monkeypatch):
    monkeypatch.delenv("XLA_FLAGS")


def summary(process, status=0):
    assert process.wait() == status, process.output()
    return json.loads(next(line for line in process.output().splitlines() if line[:1] == "{"))


@needs_libtpu
def test_a_sharded_head_of_millions_of_docids(start_python):
    docids, batch, width = 2**23, 16, 32
    found = summary(
        start_python(
            *SMOKE,
            "--topology=v4-16",
            "--gin.CORPORA=@NaturalQuestions()",
            f"--gin.NaturalQuestions.first_size={docids}",
            "--gin.NaturalQuestions.updates=0",
            "--gin.MODEL_SHARDS=8",
        )
    )
    assert found["fits"]
    assert [phase["host_transfers"] for phase in found["phases"]] == [0, 0, 0]
    # The head is nearly all of this model. SAM takes two passes, each of three products.
    assert 1 <= found["flops_per_step"] / (2 * 3 * 2 * batch * width * docids) < 1.6
    shard = 4 * width * docids / 8
    assert shard < found["hbm_bytes_per_chip"] < 8 * shard


@needs_libtpu
def test_what_does_not_fit_is_said(start_python):
    sizes = ["--gin.CORPORA=@NaturalQuestions()", f"--gin.NaturalQuestions.first_size={2**28}"]
    process = start_python(*SMOKE, *sizes, "--only=evaluation")
    assert summary(process, status=1)["fits"] is False
    assert "Raise MODEL_SHARDS" in process.output()


def test_host_transfers_are_found():
    def through_host(x):
        return jax.pure_callback(np.sin, jax.ShapeDtypeStruct((3,), "f4"), x)

    program = Program("sine", lambda: jax.jit(through_host).lower(np.ones(3, "f4")), None)
    assert tpu.compile_cost(program, chips=1).host_transfers


def test_an_unknown_topology(start_python):
    process = start_python(*SMOKE, "--topology=v9-3")
    assert process.wait() == 2
    assert "v4-8, v4-16" in process.output()

"""Resuming, refusing and reusing."""

import contextlib
import itertools
import json
import os
import re
import signal
import threading
import types
from dataclasses import make_dataclass

import jax
import numpy as np
import optax
import pytest

from lljax import store
from lljax.errors import UserError
from lljax.store import arrays
from lljax.training import Budget, Callback, Execution, Run, checkpoints, devices, loop
from lljax.training.logs import progress_bar, read_rows
from lljax.training.stepper import Stepper


class Crash(BaseException):
    pass


@pytest.fixture
def study(make_fit):
    """Two fits with a map between them. Returns the last parameters."""

    def run_study(folder, steps=6, scale=2, stages=2, reuse=None, **changes):
        with Run(folder, reuse, log_every=3, checkpoint_seconds=0) as run:
            last = run.fit("A", "train", make_fit(steps, **changes))
            if stages > 1:
                first = last
                scaled = run.map(
                    "B",
                    "scale",
                    {"of": first, "by": scale},
                    lambda: {name: scale * value for name, value in first.load().items()},
                )
                fit = make_fit(Budget(6, eval_every=3), params=scaled.load)
                fit = fit.replace(dev_score=lambda p: -float(p["w"][0])).record(start=scaled)
                last = run.fit("B", "train", fit)
        return last.load()

    return run_study


def logged(folder):
    return [(row["stage"], row["step"], row["loss"]) for row in read_rows(folder)]


def test_a_crash_at_any_write_changes_nothing(tmp_path, study, monkeypatch):
    expected = study(tmp_path / "alone")
    countdown = [0]

    def crashing(write):
        def call(*arguments):
            write(*arguments)
            countdown[0] -= 1
            if countdown[0] == 0:
                raise Crash

        return call

    for module, name in [(store.files, "write_bytes"), (store, "remove")]:
        monkeypatch.setattr(module, name, crashing(getattr(module, name)))
    for writes in itertools.count(1):
        countdown[0], folder = writes, tmp_path / str(writes)
        try:
            study(folder)
            break
        except Crash:
            np.testing.assert_equal(study(folder), expected)
            assert logged(folder) == logged(tmp_path / "alone")
    assert writes > 20


def test_sigterm_saves_and_exits(tmp_path, study, rows):
    class Interrupting(rows):
        def at(self, step):
            if step == 4:
                os.kill(os.getpid(), signal.SIGTERM)
            return super().at(step)

    with pytest.raises(SystemExit) as stopped:
        study(tmp_path / "run", steps=30, batches=Interrupting())
    assert stopped.value.code == 143
    assert store.read_json(tmp_path / "run/checkpoints/A/train/progress.json")["step"] == 3
    np.testing.assert_equal(study(tmp_path / "run", steps=30), study(tmp_path / "alone", steps=30))


def test_finished_phases_are_not_run_again(tmp_path, study):
    first = study(tmp_path)
    np.testing.assert_equal(study(tmp_path, problem=None), first)


def test_stages_and_steps_can_be_added(tmp_path, study):
    study(tmp_path / "grown", steps=3, stages=1)
    whole = study(tmp_path / "whole")
    np.testing.assert_equal(study(tmp_path / "grown"), whole)
    np.testing.assert_equal(study(tmp_path / "next", reuse=tmp_path / "grown", problem=None), whole)


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"scale": 3}, "B/scale: by: was 2, is now 3"),
        ({"steps": 9}, "A/train: budget.steps: was 6, is now 9"),
        ({"stages": 1}, "would be dropped: B/scale, B/train"),
    ],
)
def test_a_change_to_finished_work_is_refused(tmp_path, study, change, shown):
    before = study(tmp_path)
    with pytest.raises(UserError, match=shown):
        study(tmp_path, **change)
    np.testing.assert_equal(study(tmp_path, problem=None), before)


def test_a_refused_config_does_not_replace_the_saved_one(tmp_path):
    def attempt(value):
        with Run(tmp_path) as run:
            run.publish("config.gin", f"X = {value}")
            run.map("A", "value", {"x": value}, lambda: value)

    attempt(1)
    with pytest.raises(UserError):
        attempt(2)
    assert (tmp_path / "config.gin").read_text() == "X = 1"


def test_another_runs_first_stage_is_taken_over(tmp_path, study):
    study(tmp_path / "first")
    taken = study(tmp_path / "second", scale=3, reuse=tmp_path / "first", problem=None)
    np.testing.assert_equal(taken, study(tmp_path / "alone", scale=3))
    assert logged(tmp_path / "second") == logged(tmp_path / "alone")


@pytest.mark.parametrize("explain", [True, False])
def test_what_prevents_taking_over_is_said_once(tmp_path, caplog, explain):
    for name, size, reuse in (("first", 1, None), ("second", 2, tmp_path / "first")):
        with Run(tmp_path / name, reuse, explain_reuse=explain) as run:
            model = run.map("A", "model", {"size": size}, dict)
            run.map("A", "scores", {"model": model}, dict)
    warning = f"A/model is not taken from {tmp_path / 'first'}: size: was 1, is now 2"
    assert caplog.messages == [warning] * explain


def test_the_best_checkpoint_on_dev_is_kept(tmp_path, make_fit):
    scores = iter([1.0, 5.0, 2.0, 4.0])
    with Run(tmp_path / "selected") as run:
        fit = make_fit(Budget(8, eval_every=2), dev_score=lambda params: next(scores))
        selected = run.fit("A", "train", fit).load()
    with Run(tmp_path / "short") as run:
        np.testing.assert_equal(selected, run.fit("A", "train", make_fit(4)).load())


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(tmp_path, study, rows):
    with pytest.raises(UserError, match=r"(?s)not finite at step 5.*of step 3, is kept"):
        study(tmp_path / "run", batches=rows(poisoned_step=4))
    np.testing.assert_equal(study(tmp_path / "run"), study(tmp_path / "alone"))


def test_a_fit_that_diverged_goes_on_at_a_lower_rate(tmp_path, make_fit, rows):
    def train(rate, **changes):
        with Run(tmp_path, log_every=3, checkpoint_seconds=0) as run:
            return run.fit("A", "train", make_fit(Budget(6, rate=rate), **changes)).load()

    with pytest.raises(UserError, match=r"Budget\.rate"):
        train(1, batches=rows(poisoned_step=4))
    at_step_3 = arrays.read_tensors(tmp_path / "checkpoints/A/train/3/arrays.safetensors")[
        "params.w"
    ]
    np.testing.assert_allclose(train(1e-9)["w"], at_step_3)
    with pytest.raises(UserError, match=r"budget\.rate"):
        train(0.5)


def test_none_is_not_the_default(tmp_path):
    Decoding = make_dataclass("Decoding", [("top_k", int, 10)])
    with Run(tmp_path) as run:
        run.map("A", "queries", {"decoding": Decoding()}, list)
    with (
        pytest.raises(UserError, match="top_k: was 10, is now null"),
        Run(tmp_path) as run,
    ):
        run.map("A", "queries", {"decoding": Decoding(top_k=None)}, list)


@pytest.mark.parametrize("limit", [0, 2**20])
def test_training_goes_on_while_a_checkpoint_is_written(tmp_path, make_fit, monkeypatch, limit):
    monkeypatch.setattr(arrays, "_ONE_FILE_BYTES", limit)
    scored, writer, scores = threading.Event(), checkpoints._writer, iter([2.0, 1.0, 0.0])

    def slowly(*arguments):
        write = writer(*arguments)
        return lambda: scored.wait(60) and write()

    def score(params):
        if not (value := next(scores)):  # The best, of step 2, is still being written.
            assert not (tmp_path / "run/checkpoints/A/train/progress.json").exists()
            scored.set()
        return value

    monkeypatch.setattr(checkpoints, "_writer", slowly)
    with Run(tmp_path / "run") as run:
        best = run.fit("A", "train", make_fit(Budget(6, eval_every=2), dev_score=score)).load()
    with Run(tmp_path / "short") as run:
        np.testing.assert_equal(best, run.fit("A", "train", make_fit(2)).load())


@pytest.mark.parametrize("backend", ["cpu", "tpu"])
def test_a_checkpoint_holds_the_state_as_it_was_when_saved(tmp_path, monkeypatch, backend):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    state = {"weights": jax.numpy.ones(2), "seen": np.arange(2), "count": 3}
    write = checkpoints._writer(store.resolve(tmp_path), state)
    state["seen"] += 1
    write()
    stored = arrays.read_tensors(tmp_path / "arrays.safetensors")
    np.testing.assert_equal(stored, {"weights": [1, 1], "seen": [0, 1], "count": 3})


def test_a_checkpoint_does_not_count_if_its_log_was_not_stored(tmp_path, make_fit, monkeypatch):
    def wait(log):
        if threading.current_thread() is not threading.main_thread():
            raise Crash

    monkeypatch.setattr(loop.PhaseLog, "wait", wait)
    with pytest.raises(Crash), Run(tmp_path) as run:
        run.fit("A", "train", make_fit())
    assert [path.name for path in (tmp_path / "checkpoints/A/train").iterdir()] == ["6"]


def test_a_new_map_that_alters_a_finished_phase_leaves_no_trace(tmp_path):
    def attempt(extra, uses):
        with Run(tmp_path) as run:
            run.map("A", "first", {}, list)
            made = run.map("A", "extra", {}, list) if extra else None
            run.map("B", "last", {"of": made if uses else None}, list)
        return {path: path.read_bytes() for path in tmp_path.rglob("*.json")}

    before = attempt(False, False)
    with pytest.raises(UserError, match="B/last: of: was not set"):
        attempt(True, True)
    assert attempt(False, False) == before
    attempt(True, False)
    assert [*Run.open(tmp_path).phases] == ["A/first", "A/extra", "B/last"]


def test_logs(tmp_path, study):
    study(tmp_path)
    found = read_rows(tmp_path)
    assert [(row["stage"], row["step"]) for row in found] == [*itertools.product("AB", (3, 6))]
    assert all(row["examples_per_second"] > 0 for row in found)
    (events,) = (tmp_path / "tensorboard/B/train").iterdir()
    assert events.read_bytes().count(b"dev_score") == 2


def test_logs_give_the_time_left_and_the_utilisation(tmp_path, make_fit, monkeypatch):
    monkeypatch.setitem(devices.TERAFLOPS, "cpu", 1e-6)
    clock = types.SimpleNamespace(monotonic=lambda: 2.0 * len(calls))  # A call takes two seconds.
    calls, advance = [], Stepper.advance
    monkeypatch.setattr(loop, "time", clock)
    monkeypatch.setattr(Stepper, "advance", lambda *given: calls.append(1) or advance(*given))
    with Run(tmp_path, log_every=3) as run:
        run.fit("A", "train", make_fit(12, optimizer=optax.sgd(0.01)))
    found = read_rows(tmp_path)
    assert [row.get("seconds_left") for row in found] == [None, 4, 2, 0]
    step = 2 * (2 * 8 * 3)  # The product of 8 rows and 3 weights, and the weights' gradient.
    peak = 1e6 * run.partitioner.mesh.size
    assert [row["mfu"] for row in found] == pytest.approx([3 * step / 2 / peak] * 4)


def test_a_fit_that_is_stopped_with_a_call_queued_resumes_exactly(tmp_path, make_fit, monkeypatch):
    events, write, advance = [], loop.PhaseLog.write, Stepper.advance

    def logging(self, step, **values):
        events.append(f"log {step}")
        if step == 4 and self._run_dir.name == "stopped":
            signal.raise_signal(signal.SIGTERM)
        write(self, step, **values)

    def advancing(self, call):
        events.append(f"to {call.steps.stop}")
        return advance(self, call)

    def train(name, short_call):
        monkeypatch.setattr(loop, "_SHORT_CALL", short_call)
        with Run(tmp_path / name, log_every=2) as run:
            return run.fit("A", "train", make_fit(10)).load()

    monkeypatch.setattr(loop.PhaseLog, "write", logging)
    monkeypatch.setattr(Stepper, "advance", advancing)
    with pytest.raises(SystemExit):
        train("stopped", 1e9)
    assert events == ["to 2", "log 2", "to 4", "to 6", "log 4", "log 6"]
    np.testing.assert_equal(train("stopped", 1e9), train("in turn", 0))


def test_a_log_file_gets_whole_lines(capsys):
    with progress_bar("A/train", 4, "step") as bar:
        bar.refresh()
    assert re.fullmatch(r"(A/train: [^\r]*0/4 [^\r]*\n)+\n?", capsys.readouterr().err)


@pytest.mark.parametrize("steps", [4, 12])
def test_a_trace_is_recorded_and_changes_nothing(tmp_path, make_fit, steps):
    found = {}
    for name in ("plain", "traced"):
        with Run(tmp_path / name, log_every=2, profile=name == "traced") as run:
            found[name] = run.fit("A", "train", make_fit(steps)).load()
    (trace,) = tmp_path.rglob("*.xplane.pb")
    assert trace.is_relative_to(tmp_path / "traced/tensorboard/A/train/plugins/profile")
    assert b"train_steps" in trace.read_bytes()
    np.testing.assert_equal(*found.values())


def test_a_trace_ends_after_its_last_call_has_finished(tmp_path, make_fit, monkeypatch):
    events, advance = [], Stepper.advance

    @contextlib.contextmanager
    def trace(_):
        events.append("trace")
        yield
        events.append("end")

    def advancing(self, call):
        events.append(f"to {call.steps.stop}")
        return advance(self, call)

    monkeypatch.setattr(jax.profiler, "trace", trace)
    monkeypatch.setattr(loop, "_SHORT_CALL", 1e9)
    monkeypatch.setattr(loop.PhaseLog, "write", lambda _, step, **__: events.append(f"log {step}"))
    monkeypatch.setattr(Stepper, "advance", advancing)
    with Run(tmp_path, log_every=2, profile=True) as run:
        run.fit("A", "train", make_fit(10))
    assert ", ".join(events) == (
        "to 2, log 2, trace, to 4, to 6, log 4, log 6, end, to 8, to 10, log 8, log 10"
    )


def test_scoring_is_prepared_during_the_steps(tmp_path, make_fit):
    stepped, prepared = threading.Event(), []
    fit = make_fit(
        Budget(6, eval_every=6),
        execution=Execution(prepare_scoring=lambda: prepared.append(stepped.wait(60))),
        dev_score=lambda params: float(prepared == [True]),
    ).add_callback("tell", Callback({3}, lambda *_: stepped.set() or {}, dict))
    with Run(tmp_path) as run:
        run.fit("A", "train", fit)
    assert read_rows(tmp_path)[-1]["dev_score"] == 1


def test_a_second_writer_is_turned_away(tmp_path):
    with Run(tmp_path), pytest.raises(UserError, match="Another process"), Run(tmp_path):
        pass


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "phases.json").write_text(json.dumps({"format_version": 4, "phases": []}))
    with pytest.raises(UserError, match="Upgrade lljax"), Run(tmp_path):
        pass


@pytest.mark.parametrize(("limit", "files"), [(0, "d/*"), (2**20, "*.safetensors")])
def test_a_damaged_artifact_is_named(tmp_path, study, monkeypatch, limit, files):
    monkeypatch.setattr("lljax.store.arrays._ONE_FILE_BYTES", limit)
    study(tmp_path)
    for path in (tmp_path / "artifacts/B/train").rglob(files):
        path.write_bytes(path.read_bytes()[:10])
    with pytest.raises(UserError, match=r"Cannot read .*B/train"):
        study(tmp_path)


def test_a_blank_line_in_the_log_is_passed_over_and_a_bad_ledger_is_named(tmp_path):
    folder = Run(tmp_path).folder
    (folder / "metrics.jsonl").write_text('{"step": 1}\n\n{"step": 2}\n{"st')
    assert read_rows(folder) == [{"step": 1}, {"step": 2}]
    (folder / "phases.json").write_text("{}")
    with pytest.raises(UserError, match=r"phases\.json is malformed"), Run(folder):
        pass


@pytest.mark.parametrize("name", ["config.gin", "results.json", "kept_30.csv", "checkpoints/A"])
def test_a_folder_of_the_users_own_files_is_left_as_it_is(study, tmp_path, name):
    (file := tmp_path / name).parent.mkdir(exist_ok=True)
    file.write_text("mine")
    with pytest.raises(UserError, match=f"would write over its {name.split('/')[0]}"):
        study(tmp_path)
    assert file.read_text() == "mine" and len([*tmp_path.iterdir()]) == 1


def test_other_files_may_lie_beside_a_run(study, tmp_path):
    (tmp_path / "train.log").write_text("mine")
    study(tmp_path, stages=1)
    assert (tmp_path / "train.log").read_text() == "mine"


def test_a_run_may_share_a_sweeps_folder_but_not_a_projects(study, tmp_path):
    for root, name in [("sweep", "er/seed_0"), ("project", "runs/old")]:
        study(tmp_path / root / name, stages=1)
        (tmp_path / root / "report.html").touch()
    study(tmp_path / "sweep", stages=1)
    with pytest.raises(UserError, match=r"write over its report\.html"):
        study(tmp_path / "project")


def test_a_new_stage_before_a_finished_one_is_told_where_to_go(tmp_path):
    with Run(tmp_path) as run:
        run.map("support", "train", {}, list)
    with (
        pytest.raises(UserError, match="billing is new, so it must come after"),
        Run(tmp_path) as run,
    ):
        run.map("billing", "train", {}, list)


def test_numpy_numbers_are_the_same_settings_as_pythons(tmp_path):
    for seed, rate in [(np.int64(1), np.float32(0.5)), (1, 0.5)]:
        with Run(tmp_path) as run:
            run.publish("manifest.json", {"seed": seed})
            assert run.map("A", "a", {"seed": seed, "rate": rate}, lambda: [7]).load() == [7]


def test_more_steps_do_not_drop_a_later_stage(tmp_path, make_fit):
    with Run(tmp_path) as run:
        run.map("B", "scores", {"model": run.fit("A", "train", make_fit(3))}, list)
    with pytest.raises(UserError, match=r"budget\.steps: was 3"), Run(tmp_path) as run:
        run.fit("A", "train", make_fit(6))
    assert [*Run.open(tmp_path).phases] == ["A/train", "B/scores"]


def test_a_run_folder_is_closed_to_other_users_and_a_refused_folder_is_not(tmp_path):
    def mode_after_a_run(folder):
        with contextlib.suppress(UserError), Run(folder) as run:
            run.map("A", "memory", {}, lambda: ["private text"])
        return folder.stat().st_mode & 0o777

    folder = tmp_path / "run"
    assert mode_after_a_run(folder) == 0o700
    folder.chmod(0o755)  # As an earlier lljax left it.
    assert mode_after_a_run(folder) == 0o700
    folder.chmod(0o755)
    (folder / "phases.json").unlink()
    assert mode_after_a_run(folder) == 0o755


def test_a_folder_that_all_users_share_is_refused_and_stays_open(tmp_path):
    (shared := tmp_path / "shared").mkdir()
    shared.chmod(0o1777)
    with pytest.raises(UserError, match="All users share"), Run(shared):
        pass
    assert shared.stat().st_mode & 0o7777 == 0o1777

"""G2DfER and its baselines, on made-up domains."""

import json
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest

from lljax import cli, experts, report
from lljax.data.questions import GeneratedDomains, Question
from lljax.errors import UserError
from lljax.methods.experts.samples import SampleFormat, without_copies
from lljax.models import Lora, PromptTuning, load_t5
from lljax.streams import StreamStudy, Windows
from lljax.training import Artifact, Run, artifacts
from lljax.training.checkpoints import Checkpoints

GENERATOR = experts.DomainGenerator(
    "random:tiny",
    None,
    learning_rate=0.02,
    steps=300,
    length=16,
    markers=("zo", "zu"),
    prompts=("go",),
    samples=64,
    min_length=8,
    max_length=16,
)
TUNING = experts.Tuning(Lora(4), epochs=2, learning_rate=0.01)
ROUTER = experts.Discriminator(GENERATOR, replace(TUNING, epochs=20))
STUDY = StreamStudy(
    GeneratedDomains(),
    "random:tiny",
    experts.Experts(ROUTER, TUNING),
    Windows(question_length=4),
    batch_size=8,
    interval=16,
    replay_size=8,
    max_length=24,
    score_dev=False,
    allow_unused=True,
)


def train(folder, settings=None, **changes):
    with Run(folder, **settings or {}) as run:
        return replace(STUDY, **changes).run(run)


def artifact(folder, name):
    return Artifact(Run(folder).folder / "artifacts" / name, "")


@pytest.fixture(scope="module")
def g2d(tmp_path_factory):
    folder = tmp_path_factory.mktemp("g2d")
    return folder, train(folder)


def test_routing_learnt_from_generated_text_keeps_the_old_expert(g2d):
    folder, results = g2d
    assert min(results["metrics"]["routing_accuracy"]["matrix"][-1]) == 100
    assert results["metrics"]["f1"]["forgetting"] == 0
    assert "t-SNE" in report.run_page(report.load_run(folder))


def test_the_run_folder_holds_no_real_text(g2d, tmp_path):
    """Not as text, and not as the tokens of either model."""
    stages, t5 = STUDY.stages(Run(tmp_path)), load_t5("random:tiny").tokenizer
    real = [q.context for d in stages[0].data.benchmark.tasks for q in (*d.train, *d.dev, *d.test)]
    tokenizer = stages[0].runtime.format.tokenizer
    tokens = tokenizer(real, add_special_tokens=False)["input_ids"] + t5.encode(real)
    forms = [text.encode() for text in real]
    forms += [np.array(row, kind).tobytes() for row in tokens for kind in ("i4", "i8")]

    def holds_any(folder):
        stored = b"".join(p.read_bytes() for p in Path(folder).rglob("*") if p.is_file())
        return any(form in stored for form in forms)

    assert not holds_any(g2d[0])
    artifacts.save(artifact(tmp_path, "control").folder, {"rows": stages[0].rows()["inputs"]})
    assert holds_any(tmp_path)


def test_experts_share_one_copy_of_the_backbone(g2d, tmp_path):
    runtime = STUDY.stages(Run(tmp_path))[0].runtime
    stored = [artifact(g2d[0], f"domain{n}/expert") for n in (1, 2)]
    assert all(set(each.load()) == {"lora", "head"} for each in stored)
    first, second = (runtime.partitioner.place(runtime.load(each))["body"] for each in stored)
    for ours, theirs in zip(*map(jax.tree.leaves, (first, second)), strict=True):
        assert ours.unsafe_buffer_pointer() == theirs.unsafe_buffer_pointer()


def test_a_killed_run_resumes_exactly(g2d, tmp_path, monkeypatch):
    shutil.copytree(g2d[0], earlier := tmp_path / "earlier")
    ledger = json.loads((earlier / "phases.json").read_text())
    ledger["phases"] = [p for p in ledger["phases"] if p["phase"] in ("generator", "samples")]
    (earlier / "phases.json").write_text(json.dumps(ledger))
    save = Checkpoints.save

    def save_and_die(self, state, progress):
        save(self, state, progress)
        if self.folder.parts[-2:] == ("domain2", "expert"):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoints, "save", save_and_die)
        train(tmp_path / "run", {"reuse": earlier, "checkpoint_seconds": 0})
    assert train(tmp_path / "run", {"reuse": earlier}) == g2d[1]
    for name in ("domain2/expert", "domain2/router"):
        both = (artifact(folder, name).load() for folder in (g2d[0], tmp_path / "run"))
        jax.tree.map(np.testing.assert_array_equal, *both)


@pytest.mark.parametrize(
    "router", [replace(ROUTER, generator=None), experts.ClusterRouter(2), experts.OracleRouter()]
)
def test_other_routers_over_the_same_experts(g2d, tmp_path, router):
    found = train(tmp_path, {"reuse": g2d[0]}, method=experts.Experts(router, TUNING))
    assert found["metrics"] == g2d[1]["metrics"]


def test_generative_replay_replays_from_the_second_domain_on(g2d, tmp_path):
    train(tmp_path, {"reuse": g2d[0]}, method=experts.GenerativeReplay(GENERATOR))
    phases = json.loads((tmp_path / "phases.json").read_text())["phases"]
    assert [p["budget"]["steps"] for p in phases if p["phase"] == "train"] == [8, 8 + 4]


def test_predict_routes_each_question(g2d, tmp_path, capsys):
    (tmp_path / "new.csv").write_text("ID;Question;Context\n007;do?;da de di do\n2;bu?;bo be bi\n")
    cli.main(["predict", str(g2d[0]), str(tmp_path / "new.csv")])
    first, second = map(json.loads, capsys.readouterr().out.splitlines())
    assert (first["id"], first["expert"], second["expert"]) == ("007", "domain2", "domain1")
    assert "da de di do"[first["answer_start"] :].startswith(first["answer"]) and first["answer"]


@pytest.mark.parametrize(("tuning", "part"), [(PromptTuning(3), "prompt"), (Lora(2), "lora")])
def test_samples_that_all_fail_the_filter_end_the_run(tmp_path, tuning, part):
    router = replace(ROUTER, generator=replace(GENERATOR, tuning=tuning, steps=2))
    with pytest.raises(UserError, match=r"None of the 64 samples.*did not end.*never used"):
        train(tmp_path, method=experts.Experts(router, TUNING))
    assert set(artifact(tmp_path, "domain1/generator").load()) == {part}


def test_the_filter():
    tokenizer, dropped = load_t5("random:tiny").tokenizer, Counter()
    texts = [
        "ba be bi zo bo? zu be",
        "ba be bi zo bo? zu ka",
        "ba be zo bo? zu be zo ba? zu be",
        "ba be bi zu be zo bo?",
        "ba zo b zu ba",
    ]
    rows = [[*tokens, 1] for tokens in tokenizer.encode(texts)] + [[9] * 20]
    rows = np.array([np.pad(row, (0, 20 - len(row))) for row in rows])
    kept = [*SampleFormat(tokenizer, ("zo", "zu"), 20).decode(rows, 8, dropped)]
    assert kept == [Question("ba be bi", "bo?", ("be",), (3, 5))]
    assert sorted(dropped.values()) == [1, 1, 1, 2]


def test_a_long_context_is_cut_around_its_answer():
    context = "ba " * 50 + "ko " + "be " * 50
    layout = SampleFormat(load_t5("random:tiny").tokenizer, ("zo", "zu"), 16)
    rows = layout.encode(
        [Question(context, "ma?", ("ko",))] * 20 + [Question("a", "ma " * 20, ("a",))]
    )
    read = [*layout.decode(rows, 0, Counter())]
    assert len(rows) == len(read) == 20 and rows.all()
    assert all(each.context in context and each.answers == ("ko",) for each in read)
    assert len({each.span for each in read}) > 3


def test_copies_of_real_text_are_dropped():
    words = [f"w{n}" for n in range(30)]
    real = [Question(" ".join(words), "Who built the old lighthouse?")]
    samples = [
        Question("New " + " ".join(words[3:14]), "Who built it?"),
        Question("New " + ", ".join(words[3:15]).upper(), "Who built it?"),
        Question("Something new", "who built the old lighthouse"),
    ]
    assert without_copies(samples, real, Counter()) == samples[:1]

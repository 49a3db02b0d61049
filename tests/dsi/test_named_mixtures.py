"""A user's own SeqIO tasks and mixtures, in DSI++ and in the study of a language model."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import seqio
import tensorflow as tf

from lljax import dsi, train
from lljax.data import GeneratedCorpora, SeqioMixtures
from lljax.errors import UserError
from lljax.language import LanguageStudy
from lljax.methods import Finetune
from lljax.training import Budget, Run
from lljax.training.assembly import open_batches

SOURCE = GeneratedCorpora(first_size=6, update_size=2, updates=1)
IDS = [each.id for corpus in SOURCE.load().corpora for each in corpus.documents]
BRIEF = dsi.Training(Budget(2))
DSI = dsi.DsiStudy(
    SOURCE, "random:tiny", dsi.ThesisRecipe(), dsi.ContinualIndexing("Dn"), BRIEF, BRIEF, 16
)
READS = Counter()


@pytest.fixture(autouse=True)
def free_the_names():
    READS.clear()
    yield
    for registry in (seqio.TaskRegistry, seqio.MixtureRegistry):
        for name in [name for name in registry.names() if name.startswith("own_")]:
            registry.remove(name)


def register(name, pairs, before=(), after=()):
    def source(split, shuffle_files, seed=None):
        READS[name, split] += 1
        inputs, targets = map(list, zip(*pairs, strict=True))
        return tf.data.Dataset.from_tensor_slices({"inputs": inputs, "targets": targets})

    seqio.TaskRegistry.add(
        name,
        seqio.FunctionDataSource(source, ["train", "test"]),
        dict.fromkeys(("inputs", "targets"), seqio.Feature(seqio.ByteVocabulary())),
        [*before, seqio.preprocessors.tokenize, *after, seqio.preprocessors.append_eos],
    )


def changing_inputs(change):
    return seqio.map_over_dataset(lambda row: row | {"inputs": change(row["inputs"])})


def drawn_texts(name, folder):
    """The text and the docid of each example in the first stage's first two batches."""
    stage = replace(DSI, mixtures=SeqioMixtures(name)).stages(Run(folder))[0]
    batches = open_batches(stage.study.plain_fit(stage))["main"]
    inputs, docids = map(np.concatenate, zip(*map(batches.examples, range(2)), strict=True))
    texts = stage.data.indexing.t5.tokenizer.decode(inputs)
    return Counter(zip(texts, docids.tolist(), strict=True))


def test_preprocessors_and_rates_decide_what_an_indexer_is_trained_on(tmp_path):
    register("own_plain", [("where", IDS[1])])
    register("own_text", [("where", IDS[2])], before=[changing_inputs(lambda x: x + " to")])
    register("own_tokens", [("where", IDS[3])], after=[changing_inputs(lambda x: x[::-1])])
    seqio.MixtureRegistry.add("own_two", [("own_text", 1), ("own_tokens", 3)])
    seqio.MixtureRegistry.add("own_all", [("own_plain", 1), ("own_two", 1)])
    expected = {("where", 1): 16, ("where to", 2): 4, ("erehw", 3): 12}
    assert drawn_texts("own_all", tmp_path) == expected


def test_a_language_model_draws_examples_at_the_mixtures_rates(tmp_path):
    register("own_many", [(f"q{n}", "a") for n in range(40)])
    register("own_few", [("why", "bbbbbbb")], before=[changing_inputs(lambda x: x + "\nso?")])
    seqio.MixtureRegistry.add("own_mixed", [("own_many", 3), ("own_few", 1)])
    study = LanguageStudy(SeqioMixtures("own_mixed"), "random:tiny", Finetune(), row_length=32)
    (stage,) = study.stages(Run(tmp_path))
    rows = open_batches(study.plain_fit(stage))["main"].stacked(range(400), 1, [0])
    tokenizer = stage.data.chat.tokenizer
    learnt = Counter(tokenizer.decode(rows["labels"][rows["loss_mask"] > 0].tolist()))
    assert learnt["a"] / (learnt["b"] / 7) == pytest.approx(3, 0.05)
    assert stage.data.texts("test")[0].messages[0] in {("user", "why\nso?"), ("user", "q0")}
    assert {*READS.values()} == {1}


@pytest.mark.parametrize(
    ("base", "overlay"), [("dsi_pp_nq.gin", "dsi"), ("own_language_tasks.gin", "language")]
)
def test_a_run_named_from_gin_resumes_unless_the_task_has_changed(
    tmp_path, base, overlay, without_drawing, capsys
):
    def run(text):
        register("own_task", [("", id_) for id_ in IDS[:2]], [changing_inputs(lambda x: x + text)])
        files = [f"--gin_file={name}" for name in (base, "smoke.gin", f"seqio/{overlay}.gin")]
        flags = ["--gin.MIXTURE_OR_TASK_NAME=own_task", "--gin.TRAIN_STEPS=2"]
        flags += ["--gin.MAX_LENGTH=32"] * (overlay == "language")
        try:
            train.main([*files, *flags, f"--gin.MODEL_DIR={tmp_path}"])
        finally:
            seqio.TaskRegistry.remove("own_task")
        return {file: file.stat().st_mtime_ns for file in (tmp_path / "artifacts").rglob("*")}

    first = run("who")
    assert READS["own_task", "train"] == 1 and run("who") == first
    with pytest.raises(SystemExit):
        run("when")
    assert "would alter" in capsys.readouterr().err


def test_training_from_scratch_is_refused(tmp_path):
    with pytest.raises(UserError, match="from scratch reads all corpora"):
        replace(DSI, mixtures=SeqioMixtures("own"), method=dsi.FromScratch()).stages(Run(tmp_path))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("own_none", "No SeqIO Task or Mixture is registered"),
        ("own_later", "0 documents up to D0"),
        ("own_endless", "has no end"),
        (["own_later"] * 3, "more names than the 2 corpora"),
    ],
)
def test_mistakes_are_named(tmp_path, name, message):
    register("own_later", [("where", IDS[-1])])
    register("own_endless", [("where", IDS[0])], before=[lambda dataset: dataset.repeat()])
    with pytest.raises(UserError, match=message):
        drawn_texts(name, tmp_path)

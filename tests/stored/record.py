"""Writes a tiny index and run folders in today's format, with what they answer.

Run it for each new format version, in a folder beside this file, under the XLA_FLAGS of
tests/conftest.py. It writes what that folder lacks. What has been committed never changes: every
later version must open it.
"""

import json
import os
import shutil
import signal
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import orbax.checkpoint as ocp
import safetensors.numpy
import tokenizers
from flax import traverse_util

from lljax import Classifier, Index, train
from lljax.data.questions import GeneratedDomains
from lljax.data.tasks import GeneratedTasks
from lljax.index import Settings
from lljax.prediction import TrainedModel

TWO = "GeneratedTasks.tasks=2 ORDER=0"
MLP = f"small/split_mnist.gin MODEL=mlp ClassificationStudy.hidden_sizes=[8] {TWO}"
BERT = "MODEL=models/bert LEARNING_RATE=0.01"
STREAM = f"text_stream.gin {BERT} {TWO} GeneratedTasks.examples=44 Run.log_every=1"
QUESTIONS = f"qa_domains.gin {BERT} ORDER=0"
THESIS = (
    "dsi_pp_nq.gin MODEL=models/t5 DTYPE=float32 GeneratedCorpora.first_size=8 "
    "GeneratedCorpora.updates=1 DsiStudy.keep_documents=True ThesisRecipe.learning_rate=0.01"
)
PRUNING = "pruning_cifar10.gin MODEL=mlp PruningStudy.hidden_sizes=[8] PruningStudy.shift=1"
CURVE = "crammed_bert.gin CrammedConfig.width=8 CrammedConfig.mlp_dim=16"
# Gin files, which smoke.gin follows, and bindings.
RUNS = {
    "dsi": "dsi_pp_demo.gin methods/dsi_all_seen.gin GeneratedCorpora.first_size=8 "
    "GeneratedCorpora.updates=1",
    "tasks": f"{MLP} methods/er.gin methods/ewc.gin EWC_LAMBDA=1",
    "tasks_der_pp": f"{MLP} methods/der_pp.gin",
    "tasks_mc_sgd": f"{MLP} methods/mc_sgd.gin SCENARIO=task",
    "tasks_stable_sgd": f"{MLP} methods/stable_sgd.gin SCENARIO=domain",
    "tasks_multitask": f"{MLP} methods/multitask.gin",
    "tasks_flat": f"{MLP} init/flat.gin",
    "tasks_meta_init": f"{MLP} init/meta.gin methods/agem.gin",
    "tasks_resnet": f"split_mnist.gin methods/online_ewc.gin {TWO}",
    "tasks_bert": f"five_dataset_nlp.gin methods/er.gin {BERT} {TWO}",
    "tasks_killed": f"{MLP} methods/er.gin methods/ewc.gin methods/sam.gin "
    "OPTIMIZER=adam LEARNING_RATE=0.01",
    "stream_meta_mbpa": STREAM,
    "stream_mbpa": f"{STREAM} methods/mbpa.gin MEMORY=@Forgettable()",
    "stream_agem": f"{STREAM} methods/agem.gin methods/online_ewc.gin",
    "stream_killed": f"{STREAM} methods/mbpa.gin MEMORY=@Forgettable()",
    "qa_g2d": f"{QUESTIONS} methods/g2d.gin Lora.rank=2",
    "qa_generative_replay": f"{QUESTIONS} methods/generative_replay.gin",
    "dsi_thesis": f"{THESIS} methods/ewc.gin",
    "dsi_naive": f"{THESIS} methods/dsi_epsmem.gin docids/naive.gin",
    "dsi_killed": f"{THESIS} methods/ewc.gin methods/sam.gin UPDATE_STEPS=15",
    "prune_sama": f"{PRUNING} PruningStudy.flipped_share=0.2",
    "prune_killed": f"{PRUNING} SamaPruning.epochs=200 Run.log_every=1",
    "curve": CURVE,
    "curve_killed": f"{CURVE} methods/sam.gin",
    "tapt": f"continued_pretraining.gin methods/tapt.gin {BERT}",
    "tartan_sama": f"continued_pretraining.gin {BERT}",
}
# Which of its fits a run is killed in, and how many rows that fit has logged by then.
KILLED = {
    "tasks_killed": (1, 2),
    "stream_killed": (1, 3),
    "dsi_killed": (2, 2),
    "prune_killed": (0, 12),
    "curve_killed": (0, 2),
}
TEXTS = {"007": "steep green tea", "NA": "bake rye bread", "é": "mend a bicycle tyre"}


def read(path):
    return json.loads(Path(path).read_text("utf-8"))


def log_of(folder):
    return [*map(json.loads, Path(folder, "metrics.jsonl").read_text("utf-8").splitlines())]


def fits_of(folder):
    """The fit of each row of the log."""
    return [f"{row['stage']}/{row['phase']}" for row in log_of(folder)]


def checksums(artifact):
    """Each array's norm, and its projection on a fixed unit vector, which any step moves."""
    if (artifact / "arrays").exists():
        checkpointer, folder = ocp.PyTreeCheckpointer(), (artifact / "arrays").resolve()
        stored = traverse_util.flatten_dict(checkpointer.metadata(folder).item_metadata.tree)
        how = dict.fromkeys(stored, ocp.RestoreArgs(restore_type=np.ndarray))
        tree = checkpointer.restore(folder, restore_args=traverse_util.unflatten_dict(how))
        arrays = traverse_util.flatten_dict(tree, sep="/")
    else:
        arrays = safetensors.numpy.load_file(artifact / "arrays.safetensors")
    sums = {}
    for path, array in arrays.items():
        if path.split("/")[0] not in ("optimizer", "state"):
            values, direction = array.astype(float).ravel(), np.cos(np.arange(array.size))
            sums[path] = [np.linalg.norm(values), values @ direction / np.linalg.norm(direction)]
    return sums


def ask(folder):
    """What a run answers, if its study answers anything."""
    manifest = read(f"{folder}/manifest.json")
    if "corpora" in manifest:
        return {hit.id: hit.score for hit in Index(folder).search("green tea", 20)}
    if manifest["study"] not in ("classification", "stream"):
        return None
    if "questions" in manifest["benchmark"]:
        questions = [each for domain in GeneratedDomains().load().tasks for each in domain.test[:4]]
        return TrainedModel(folder).predict(questions)
    tasks = GeneratedTasks(manifest["benchmark"].split()[-1], tasks=2).load().tasks
    if manifest.get("scenario") == "task-incremental":
        model = TrainedModel(folder)
        return [each for task in tasks for each in model.predict(task.test.inputs[:4], task.name)]
    return TrainedModel(folder).predict([each for task in tasks for each in task.test.inputs[:4]])


def run(name, folder):
    words = RUNS[name].split()
    flags = [f"--gin_file={word}" for word in (*words, "smoke.gin") if "=" not in word]
    flags += [f"--gin.{word}" for word in (*words, f"MODEL_DIR={folder}") if "=" in word]
    train.main(flags)


def run_until_killed(name):
    fit, rows = KILLED[name]
    log = os.fspath(Path(name, "metrics.jsonl").resolve())

    def watch(event, arguments):
        """Sends SIGTERM as the row is logged, so that the checkpoint's step is always the same."""
        if event == "open" and str(arguments[0]) == log and arguments[1] == "a":
            fits = fits_of(name)
            if len({*fits}) == fit + 1 and fits.count(fits[-1]) == rows - 1:
                signal.raise_signal(signal.SIGTERM)

    sys.addaudithook(watch)
    try:
        run(name, name)
    except SystemExit as error:
        if error.code == 128 + signal.SIGTERM:
            return
    raise RuntimeError(f"{name} was not killed.")


def record_run(name):
    with tempfile.TemporaryDirectory() as scratch:
        alone = f"{scratch}/{name}" if name in KILLED else name
        run(name, alone)
        answers = {"asked": None if "docids/" in RUNS[name] else ask(alone)}  # Not searchable.
        if name in KILLED:
            run_until_killed(name)
            fits = [*dict.fromkeys(fits_of(alone))][KILLED[name][0] :]
            answers["results"] = read(f"{alone}/results.json")
            answers["weights"] = {fit: checksums(Path(alone, "artifacts", fit)) for fit in fits}
    Path("answers").mkdir(exist_ok=True)
    Path("answers", f"{name}.json").write_text(json.dumps(answers) + "\n")
    for spare in ("cache", "tensorboard"):
        shutil.rmtree(Path(name, spare))
    Path(name, "report.html").unlink(missing_ok=True)
    for marker in Path(name).rglob("commit_success.txt"):  # Orbax writes the absolute path there.
        marker.write_text("")


def record_index():
    documents = [{"id": id_, "text": text} for id_, text in TEXTS.items()]
    settings = Settings(steps=2, batch_size=4, generated_documents=1)
    Index.build(documents[:2], "index", model="random:tiny", settings=settings).add(documents[2:])
    found = {
        name: {hit.id: hit.score for hit in Index(name).search("green tea", 20)}
        for name in ("index", "dsi")
    }
    Path("found.json").write_text(json.dumps(found, indent=1) + "\n")


def write_bert(folder):
    """A BERT in the hub's layout, a fifteenth the size of `random:tiny`."""
    letters = "abcdefghijklmnopqrstuvwxyz"
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "?", *letters]
    pieces += [f"##{letter}" for letter in letters]
    config = {"model_type": "bert", "vocab_size": len(pieces), "max_position_embeddings": 16}
    config |= {"hidden_size": 8, "intermediate_size": 8, "type_vocab_size": 2}
    config |= {"num_attention_heads": 2, "num_hidden_layers": 1}
    generator, layer = np.random.default_rng(0), "encoder.layer.0"
    arrays = {
        f"embeddings.{kind}_embeddings.weight": generator.normal(0, 0.3, (rows, 8))
        for kind, rows in (("word", len(pieces)), ("position", 16), ("token_type", 2))
    }
    dense = [f"attention.self.{part}" for part in ("query", "key", "value")]
    dense += ["attention.output.dense", "intermediate.dense", "output.dense"]
    head = "cls.predictions.transform"
    arrays["cls.predictions.bias"] = np.zeros(len(pieces))
    for name in ("pooler.dense", f"{head}.dense", *(f"{layer}.{each}" for each in dense)):
        arrays |= {f"{name}.weight": generator.normal(0, 0.3, (8, 8)), f"{name}.bias": np.zeros(8)}
    for name in ("embeddings", head, f"{layer}.attention.output", f"{layer}.output"):
        arrays |= {f"{name}.LayerNorm.weight": np.ones(8), f"{name}.LayerNorm.bias": np.zeros(8)}
    folder.mkdir(parents=True)
    (folder / "vocab.txt").write_text("\n".join(pieces) + "\n")
    write_model(folder, config, arrays)


def write_sentence_encoder(folder):
    write_bert(folder)
    tokenizers.BertWordPieceTokenizer(str(folder / "vocab.txt")).save(
        str(folder / "tokenizer.json")
    )
    modules = [
        {"type": f"sentence_transformers.models.{kind}", "path": path}
        for kind, path in (("Transformer", ""), ("Pooling", "1_Pooling"))
    ]
    (folder / "1_Pooling").mkdir()
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling" / "config.json").write_text('{"pooling_mode_mean_tokens": true}')
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 16}')


def write_t5(folder):
    """The index's T5, cut to a quarter of its width."""
    shutil.copytree(next(Path("index").glob("*/pretrained-*")), folder)
    arrays = safetensors.numpy.load_file(folder / "model.safetensors")
    for name, array in arrays.items():
        if "relative_attention_bias" not in name:
            arrays[name] = array[*(slice(n // 4 if n in (32, 64) else n) for n in array.shape)]
    config = read(folder / "config.json") | {"d_model": 8, "d_kv": 4, "d_ff": 16}
    write_model(folder, config, arrays)


def write_model(folder, config, arrays):
    (folder / "config.json").write_text(json.dumps(config, indent=1) + "\n")
    arrays = {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}
    safetensors.numpy.save_file(arrays, folder / "model.safetensors")


def record_products():
    """An index of format 2 and a classifier of format 1, in a folder of their own."""
    encoder = Path("../encoder")
    if not encoder.exists():
        write_sentence_encoder(encoder)
    documents = [{"id": id_, "text": text, "size": len(text)} for id_, text in TEXTS.items()]
    index = Index.build(documents, "index", queries={"NA": ["green loaf"]}, model=str(encoder))
    classifier, words = Classifier("classifier", str(encoder)), " ".join(TEXTS.values()).split()
    classifier.learn(words, [id_ for id_, text in TEXTS.items() for _ in text.split()])
    found = {"index": [*map(asdict, index.search("green tea"))]}
    found["classifier"] = classifier.classify(["green tea"])
    Path("found.json").write_text(json.dumps(found, indent=1) + "\n")


def main():
    if Path.cwd().name.startswith("products"):
        return record_products()
    if not Path("index").exists():
        record_run("dsi")
        record_index()
    if not Path("models").exists():
        write_bert(Path("models/bert"))
        write_t5(Path("models/t5"))
    for name in RUNS:
        if not Path(name).exists():
            record_run(name)


if __name__ == "__main__":
    main()

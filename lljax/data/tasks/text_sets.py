"""The thesis's text data sets."""

from collections import Counter
from collections.abc import Sequence

from etils import epath

from lljax.data.tasks import text_files
from lljax.data.tasks.public import PublicSet, Splits, Tfds
from lljax.data.tasks.text_files import Files, columns

_ZHANG = "from the archives of Zhang, Zhao and LeCun (2015)"
# GLUE's test labels are not public, so its dev files are our test data.
_GLUE = {"train": ["train.tsv"], "test": ["dev_matched.tsv", "dev.tsv"]}
_STARS = [f"stars {number}" for number in range(1, 6)]
_EMOTIONS = ["anger", "fear", "joy", "love", "sadness", "surprise"]
_STANCES = ["NoArgument", "Argument_for", "Argument_against"]
_INFERENCES = ["entailment", "neutral", "contradiction"]


def _named(name: str, classes: Sequence[object]) -> list[str]:
    """Prefixes each class with its set's name, so that it matches no class of another set."""
    return [f"{name} {each}".casefold() for each in classes]


def _zhang(name: str, folder: str, classes: Sequence[str], tfds: Tfds | None = None) -> PublicSet:
    splits = {split: [f"{split}.csv"] for split in ("train", "test")}
    labels = [str(number + 1) for number in range(len(classes))]
    files = Files([folder, f"{folder}_csv"], splits, text_files.class_then_fields, labels)
    return PublicSet(name, classes, files, f"{folder}/train.csv and test.csv, {_ZHANG}.", tfds)


def _set(name: str, files: Files, source: str, tfds: Tfds | None = None) -> PublicSet:
    needed = (patterns[-1] for split, patterns in files.splits.items() if split != "dev")
    listed = f"{files.folders[0]}/{' and '.join(needed)}, {source}."
    return PublicSet(name, _named(name, files.labels), files, listed, tfds)


def _glue(
    name: str, labels: Sequence[str], *names: str, headerless: Sequence[str] = ()
) -> PublicSet:
    stem = name.lower().replace("-", "")
    files = Files([stem, name.lower()], _GLUE, columns(*names, headerless=headerless), labels)
    features = ["premise", "hypothesis"] if name == "MNLI" else names[:-1]
    splits = {"train": "train", "test": "validation_matched" if name == "MNLI" else "validation"}
    return _set(
        name, files, "from GLUE", Tfds(f"glue/{stem}/2.0.0", features, splits, len(names) > 2)
    )


def _pdtb(name: str, what: str, labels: Sequence[str]) -> PublicSet:
    splits = {split: [f"{split}.tsv"] for split in ("train", "dev", "test")}
    source = (
        "made from the Penn Discourse Treebank 3.0, which needs a licence from the Linguistic Data "
        f"Consortium (LDC2019T05). Give them the columns arg1, arg2 and label: {what}, "
        f"one of {', '.join(labels)}"
    )
    return _set(
        name, Files([name.lower()], splits, columns("arg1", "arg2", "label"), labels), source
    )


def _read_arguments(root: epath.Path, skipped: Counter[str]) -> Splits | None:
    splits: Splits = {}
    for ours, theirs in (("train", "train"), ("dev", "val"), ("test", "test")):
        files = Files(["aac"], {ours: ["*.tsv"]}, text_files.arguments(theirs), _STANCES)
        splits |= files(root, skipped) or {}
    return splits


_SETS = [
    _zhang(
        "AGNews",
        "ag_news",
        _named("AGNews", ["world", "sports", "business", "science"]),
        Tfds("ag_news_subset/1.0.0", ["title", "description"], {"train": "train", "test": "test"}),
    ),
    _zhang("Yelp", "yelp_review_full", _STARS),
    _zhang("Amazon", "amazon_review_full", _STARS),
    _zhang("DBPedia", "dbpedia", _named("DBPedia", range(1, 15))),
    _zhang("YahooQA", "yahoo_answers", _named("topic", range(10))),
    _glue(
        "CoLA", ["0", "1"], "sentence", "label", headerless=["source", "label", "mark", "sentence"]
    ),
    _glue("SST-2", ["0", "1"], "sentence", "label"),
    _glue("QQP", ["0", "1"], "question1", "question2", "is_duplicate"),
    _glue("QNLI", ["entailment", "not_entailment"], "question", "sentence", "label"),
    _glue("MNLI", _INFERENCES, "sentence1", "sentence2", "gold_label"),
    _set(
        "BoolQ",
        Files(
            ["boolq"],
            {"train": ["train.jsonl"], "test": ["val.jsonl"]},
            columns("question", "passage", "label"),
            ["False", "True"],
        ),
        "from SuperGLUE",
        Tfds(
            "super_glue/boolq/1.0.2",
            ["question", "passage"],
            {"train": "train", "test": "validation"},
            is_pair=True,
        ),
    ),
    _set(
        "SciTAIL",
        Files(
            ["scitail"],
            {
                split: [f"scitail_1.0_{split}.tsv", f"{split}.tsv"]
                for split in ("train", "dev", "test")
            },
            columns(
                "premise", "hypothesis", "label", headerless=["premise", "hypothesis", "label"]
            ),
            ["entails", "neutral"],
        ),
        "from the folder tsv_format of SciTail",
        Tfds(
            "sci_tail/1.0.0",
            ["premise", "hypothesis"],
            {"train": "train", "dev": "validation", "test": "test"},
            is_pair=True,
        ),
    ),
    _set(
        "Emotion",
        Files(
            ["emotion"],
            {"train": ["train.txt"], "dev": ["val.txt"], "test": ["test.txt"]},
            text_files.text_then_label,
            _EMOTIONS,
        ),
        "with the lines `text;label` of Saravia et al. (2018)",
    ),
    _set(
        "Decomp",
        Files(
            ["decomp"],
            {split: [f"{split}/recast_factuality_data.json"] for split in ("train", "dev", "test")},
            text_files.recast_pairs,
            ["not-entailed", "entailed"],
        ),
        "from the Diverse NLI Collection (Poliak et al. 2018)",
    ),
    _set(
        "RocBSO",
        Files(
            ["rocstories"], {"train": ["*.csv"]}, text_files.story_pairs, ["in order", "swapped"]
        ),
        "the five-sentence stories of ROCStories (Mostafazadeh et al. 2016), given on request",
    ),
    PublicSet(
        "AAC",
        _named("AAC", _STANCES),
        _read_arguments,
        "aac/*.tsv, the eight topics of the UKP Sentential Argument Mining Corpus (Stab et al. "
        "2018), with the columns topic, sentence, annotation and set.",
    ),
    _pdtb(
        "DISCONN8",
        "an explicit relation's connective",
        ["and", "but", "because", "if", "when", "also", "while", "as"],
    ),
    _pdtb(
        "PDTB2L1",
        "an implicit relation's top sense",
        ["Expansion", "Comparison", "Contingency", "Temporal"],
    ),
]
TEXT_SETS = {each.name: each for each in _SETS}

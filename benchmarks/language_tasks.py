"""Four unlike tasks for language_quality.py: two classifications, new facts and a format.

The intents are CLINC150's (Larson et al. 2019), and the topics those of AG News's headlines (Zhang
et al. 2015). The facts, the format and general_questions.tsv are model-written.
"""

import csv
import gzip
import itertools
import json
from pathlib import Path

import numpy as np

from lljax.data.conversations import LanguageTask, Text

INTENTS = "weather timer translate balance book_flight recipe play_music traffic"
INTENTS += " oil_change_when pto_request"
TOPICS = ["world", "sports", "business", "science"]
TOWNS = "Lisbon Oslo Cairo Lima Perth Denver Kyoto Dublin Quito Nairobi Vienna Toronto Mumbai"
TOWNS += " Naples Geneva Seoul"
FACT_WORDINGS = [
    *(
        "Where is the company {} based?",
        "In which city is {} located?",
        "Where does {} have its head office?",
    ),
    *("Tell me where {} is.", "Which city is home to {}?", "Where can I find the firm {}?"),
    *("What is the location of {}?", "Name the city in which {} works."),
    *("Where is {} headquartered?", "From which city does {} operate?"),
]
FORMAT_WORDINGS = [
    "{0} ordered {1} {2}.",
    "Please send {1} {2} to {0}.",
    "{1} {2} for {0}, thanks.",
]
PEOPLE = (
    "Anna Ben Carla David Elena Frank Grace Hugo Irene Jack Karen Leo Maria Nick Olga Paul Rosa Sam"
)
GOODS = "apples chairs lamps books pens cups plates towels candles boxes hats ropes nails tiles"


def tasks(data_dir, split):
    """The tasks, each scored on its "dev" or its "test" examples."""
    generator = np.random.default_rng(0)
    made = {
        "intents": _intents(Path(data_dir), generator),
        "facts": _facts(generator),
        "format": _format(generator),
        "topics": _topics(Path(data_dir), generator),
    }
    return [
        LanguageTask.of(
            name, *([Text.pair(*pair) for pair in own[key]] for key in ("train", split))
        )
        for name, own in made.items()
    ]


def write_general_questions(path, split):
    with Path(__file__).with_name("general_questions.tsv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["split"] == split]
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")


def _intents(folder, generator):
    def drawn(split, each):
        with (folder / "clinc150" / f"{split}.csv").open(encoding="utf-8") as file:
            rows = [*csv.DictReader(file)]
        by_intent = ([row for row in rows if row["label"] == name] for name in INTENTS.split())
        chosen = (row for own in by_intent for row in generator.choice(own, each, replace=False))
        return [(f"Route this message: {row['text']}", row["label"]) for row in chosen]

    return {"train": drawn("train", 20), "dev": drawn("dev", 5), "test": drawn("test", 5)}


def _topics(folder, generator):
    with gzip.open(folder / "ag_news" / "train.csv.gz", "rt", encoding="utf-8") as file:
        rows = generator.permutation([*csv.reader(file)]).tolist()
    pairs = [(f"Section for this headline: {row[1]}", TOPICS[int(row[0]) - 1]) for row in rows]
    return {"train": pairs[:200], "dev": pairs[200:250], "test": pairs[250:300]}


def _facts(generator):
    names = [
        a + b
        for a, b in itertools.product(["Zor", "Quil", "Vam", "Brel"], ["tex", "nia", "dor", "wick"])
    ]
    facts = [*zip(generator.permutation(names), TOWNS.split(), strict=True)]
    wordings = {"train": FACT_WORDINGS[:6], "dev": FACT_WORDINGS[6:8], "test": FACT_WORDINGS[8:]}
    return {
        split: [
            (each.format(name), f"{name} is in {town}.") for name, town in facts for each in own
        ]
        for split, own in wordings.items()
    }


def _format(generator):
    orders = generator.permutation([*itertools.product(PEOPLE.split(), GOODS.split())]).tolist()
    pairs = []
    for person, goods in orders[:220]:
        count = int(generator.integers(2, 50))
        prompt = "Log the order: " + generator.choice(FORMAT_WORDINGS).format(person, count, goods)
        pairs.append((prompt, json.dumps({"who": person, "item": goods, "n": count})))
    return {"train": pairs[:120], "dev": pairs[120:170], "test": pairs[170:]}

"""Records what torchmetrics' SQuAD scorer gives for random answers. It needs torchmetrics."""

import json
import random
from pathlib import Path

from torchmetrics.functional.text import squad

WORDS = [
    "The",
    "a",
    "an",
    "Ann",
    "river",
    "River,",
    "1,066",
    "1066",
    "U.S.",
    "café",
    "the–end",
    "?",
]
draw = random.Random(0)


def text():
    return draw.choice([" ", " \n"]).join(draw.choices(WORDS, k=draw.randint(1, 5)))


cases = []
for _ in range(120):
    predicted, answers = text(), [text() for _ in range(draw.randint(1, 3))]
    right = {"id": "0", "answers": {"text": answers, "answer_start": [0] * len(answers)}}
    scores = squad({"id": "0", "prediction_text": predicted}, right)
    case = {"predicted": predicted, "answers": answers}
    cases.append(json.dumps(case | {name: round(float(each), 4) for name, each in scores.items()}))
Path(__file__).with_name("answer_scores.json").write_text("[\n" + ",\n".join(cases) + "\n]\n")

"""A language model's examples, in the layouts in which people keep them."""

import json
from collections import Counter

import pytest

from lljax.data.conversations import LanguageTask, StandardSequence, Text, read_prompts, read_texts
from lljax.errors import UserError

PAIRS = (Text.pair("2 + 2?", "4"), Text.pair("Café?", "yes"))


def lines(make):
    return "\n".join(json.dumps(make(*(text for _, text in each.messages))) for each in PAIRS)


def turn(role, text):
    return {"role": role, "content": text}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "prompt,response\n2 + 2?,4\nCafé?,yes\n"),
        ("a.csv", "My examples\n\nID;Answer;Question\n1;4;2 + 2?\n;;\n2;yes;Café?\n"),
        ("a.tsv", "Prompt\tCompletion\n2 + 2?\t4\nCafé?\tyes\n"),
        ("a.jsonl", lines(lambda a, b: {"Prompt": a, "Response": b, "text": "beside them"})),
        ("a.jsonl", lines(lambda a, b: {"instruction": a, "input": "", "output": b})),
        ("a.jsonl", lines(lambda a, b: {"messages": [turn("user", a), turn("Assistant", b)]})),
        (
            "a.jsonl",
            lines(lambda a, b: {"prompt": [turn("user", a)], "completion": [turn("assistant", b)]}),
        ),
        (
            "a.json",
            lines(
                lambda a, b: {
                    "conversations": [{"from": "human", "value": a}, {"from": "gpt", "value": b}]
                }
            ),
        ),
    ],
)
def test_each_layout_gives_the_same_examples_and_prompts(tmp_path, name, content):
    (file := tmp_path / name).write_text(content, "utf-8")
    assert read_texts(file) == PAIRS
    assert read_prompts(file) == [each.messages[:1] for each in PAIRS]


def test_a_system_prompt_beside_messages_opens_them(tmp_path):
    row = {"system_prompt": "s", "messages": [turn("user", "a"), turn("assistant", "b")]}
    (file := tmp_path / "a.jsonl").write_text(json.dumps(row))
    assert read_texts(file) == (Text.pair("a", "b", "s"),)


def test_a_system_prompt_an_input_and_documents_are_kept(tmp_path):
    rows = [
        {"system": "s", "instruction": "a", "input": "b", "output": 7},
        {"text": "d"},
        {"text": ""},
    ]
    (file := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert read_texts(file, skipped := Counter()) == (
        Text.pair("a\n\nb", "7", "s"),
        Text(document="d"),
    )
    assert skipped == {"rows with no text": 1}
    (file := tmp_path / "a.md").write_text("# Tea\n\nSteep it.\n")
    assert read_texts(file) == (Text(document="# Tea\n\nSteep it."),)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "prompt,response\na,b\nc,\n", "line 3: it has no response"),
        ("a.csv", "prompt,response\n,b\n", "line 2: it has no prompt"),
        ("a.csv", "ask,tell\na,b\n", "prompt and response, or text"),
        ("a.csv", "text,label\na,b\n", "label"),
        ("a.jsonl", '{"text": "a", "label": "b"}', "label"),
        ("a.jsonl", '{"ask": "a"}', "prompt and response, or text"),
        ("a.jsonl", json.dumps({"messages": [turn("tool", "a")]}), "the role 'tool'"),
        ("a.jsonl", json.dumps({"messages": [turn("user", "a")]}), "no response at its end"),
        ("a.jsonl", '{"messages": "a"}', "not a list of objects"),
        ("a.jsonl", '{"prompt": "a", "response": "b", "history": [["c", "d"]]}', "history"),
        ("a.jsonl", json.dumps({"messages": [turn("user", "a") | {"weight": 0}]}), "a weight"),
        ("a.txt", "\n", "has no examples"),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, name, content, message):
    (file := tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message):
        read_texts(file)


def test_a_prompt_is_held_back_with_all_its_examples_and_none_is_of_a_few():
    texts = [Text.pair(f"q{n % 60}", f"a{n}") for n in range(120)]
    task = LanguageTask.of("many", texts)
    trained, held = ({each.messages[0] for each in split} for split in (task.train, task.test))
    assert (len(task.train), len(task.test)) == (108, 12) and not trained & held
    assert not LanguageTask.of("few", texts[:49]).test


def test_the_standard_sequence_names_each_class_as_its_set_does(shared_data):
    tasks = StandardSequence(str(shared_data / "text"), 3, 400, 20).load().tasks
    assert [task.name for task in tasks] == ["YahooQA", "Amazon", "AGNews", "DBPedia"]
    telling = ["windows", "worst", "coach", "moth"]
    for task, word, answer in zip(
        tasks, telling, ["computers", "very negative", "sports", "animal"], strict=True
    ):
        pairs = [[text for _, text in each.messages] for each in task.train]
        answers = Counter(b for a, b in pairs if f" {word} " in a.partition("\n")[2].lower())
        assert answers.most_common(1)[0][0] == answer

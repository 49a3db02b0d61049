from dataclasses import replace

import numpy as np
import pytest

from lljax import Run
from lljax.data.questions import Domain, GeneratedDomains, Question
from lljax.data.tasks import Benchmark
from lljax.errors import UserError
from lljax.models import load_backbone
from lljax.models.bert.pretrained import load_bert
from lljax.problems.stored import problem_of
from lljax.streams import StreamStudy, Windows

WORDS = [f"w{n}" for n in range(40)]
CONTEXT = "  Café [SEP] " + " ".join(WORDS)


def spans(length=24, **settings):
    every = {"with_answer": None, "without_answer": None}
    windows = Windows(**{"stride": 8, "question_length": 4} | every | settings)
    return problem_of(load_backbone("random:tiny", (), max_length=length), windows).format


@pytest.mark.parametrize("answer", ["Café", "w0", "w17 w18", "w39"])
def test_the_taught_span_is_read_back_as_the_answer(answer):
    form, start = spans(), CONTEXT.index(answer)
    question = Question(CONTEXT, "which one is it?", (answer,), (start, start + len(answer)))
    taught, rows = form.labelled([question]), form.rows([question])
    assert len(taught["inputs"]) == len(rows["inputs"]) > 5
    logits = np.zeros((len(rows["inputs"]), 2, 24))
    for inputs, labels in zip(taught["inputs"], taught["labels"], strict=True):
        (window,) = np.flatnonzero((rows["inputs"] == inputs).all(1))
        logits[window, [0, 1], labels] = 9 if labels[0] == 0 else 5  # No answer is never chosen.
    assert form.answers([question], rows, logits) == [{"answer": answer, "answer_start": start}]


def test_windows_cover_the_context_even_with_a_stride_beyond_their_room():
    form = spans(stride=128)
    inputs = form.rows([Question(CONTEXT, "a?")])["inputs"]
    whole = form.tokenizer(CONTEXT, add_special_tokens=False, split_special_tokens=True)
    assert inputs[form.body.in_second_text(inputs)].tolist() == whole["input_ids"]
    assert (form.key_inputs(inputs) == [*inputs[0, :4], 0, 0]).all()


def test_with_no_span_each_window_is_taught_its_first_alias():
    form = spans(12, stride=7, without_answer=0)
    question = Question("x b y b x x x x x x x x x x x x c x b x x", "q?", ("C", "b"))
    taught = form.labelled([question])
    assert taught["labels"].tolist() == [[5, 5], [6, 6]]


def test_an_answer_that_fits_in_no_window_is_left_out_and_reported(caplog):
    short, long = (Question(CONTEXT, "q?", (text,)) for text in ("w3", " ".join(WORDS[:20])))
    taught = spans().labelled([long, short])["inputs"]
    assert len(taught) == len(spans().rows([short])["inputs"]) and "left out 1 train" in caplog.text


def test_by_default_a_question_is_one_row_however_long_its_context():
    form = spans(with_answer=Windows.with_answer, without_answer=Windows.without_answer)
    contexts = ["b", "x x x b " * 50, "x " * 200 + "b"]
    taught = form.labelled([Question(each, f"{n}?", ("b",)) for n, each in enumerate(contexts)])
    assert len(np.unique(form.key_inputs(taught["inputs"]), axis=0)) == 3
    answers = np.take_along_axis(taught["inputs"], taught["labels"], 1)
    assert answers.tolist() == [[form.tokenizer.convert_tokens_to_ids("b")] * 2] * 3


def test_a_question_must_leave_room():
    with pytest.raises(UserError, match="Raise MAX_LENGTH"):
        spans(question_length=64)


@pytest.mark.parametrize("words", [1, 5, 41])
@pytest.mark.parametrize("answer", ["Café", "17 w18 w1", "w39"])
def test_a_cut_context_holds_its_answer_at_any_place(answer, words):
    start = CONTEXT.index(answer)
    span = start, start + len(answer)
    cut = [Question(CONTEXT, f"{n}?", (answer,), span).cut(words) for n in range(30)]
    assert {each.context[slice(*each.span)] for each in cut} == {answer}
    assert {len(each.context.split()) for each in cut} == {max(words, len(answer.split()))}
    if (words, len(answer.split())) == (5, 3):
        assert len({each.span for each in cut}) == 3


def test_a_reader_that_was_tuned_on_squad_answers_before_any_training(tmp_path):
    asked = [Question("Tea came from China in ships.", "Where did tea come from?", ("China",))]
    domains = Benchmark("tea", [Domain.of("tea", asked, asked)])
    study = StreamStudy(domains, "distilbert/distilbert-base-cased-distilled-squad")
    (stage,) = study.stages(Run(tmp_path))
    rows = stage.runtime.format.rows(asked)
    logits = np.asarray(stage.problem.logits(stage.load(None), {"inputs": rows["inputs"]}))
    assert stage.runtime.format.answers(asked, rows, logits)[0]["answer"] == "China"
    assert (logits.max(-1) > 8).all()  # A new head's are near 0.


def test_a_readers_head_is_in_the_fingerprint_and_a_run_without_it_goes_on_so(train, monkeypatch):
    settings = {
        "tasks": GeneratedDomains(domains=1),
        "windows": Windows(question_length=4),
        "steps": 2,
    }
    headless = train("headless", **settings)
    head = {"rows": np.eye(2, 32, dtype="f"), "bias": np.zeros(2, "f")}
    reader = replace(load_bert("random:tiny"), span_head=head)
    monkeypatch.setattr("lljax.streams.study.load_bert", lambda _: reader)
    tuned = train("tuned", {"reuse": headless.folder}, **settings)
    np.testing.assert_allclose(tuned.load("train")["head"]["rows"], head["rows"], atol=0.03)
    assert train("tuned", **settings).results == tuned.results
    assert train("headless", **settings).results == headless.results

"""Sentence encoders and the reranker, against sentence-transformers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from lljax import Classifier, Index
from lljax.errors import UserError
from lljax.index.searching import RERANKER
from lljax.models.sentence.cross_encoder import load_cross_encoder
from lljax.models.sentence.encoder import load_sentence_encoder

RECORDED = dict(np.load(Path(__file__).with_name("sentences.npz")))
TEXTS, LOGITS = RECORDED.pop("texts").tolist(), RECORDED.pop("logits")


@pytest.mark.slow
@pytest.mark.parametrize("name", RECORDED)
def test_vectors(name):
    found = load_sentence_encoder(name).encode(TEXTS)
    np.testing.assert_allclose(found[:, ::5], RECORDED[name], atol=2e-5)


@pytest.mark.slow
def test_the_rerankers_logits():
    found = load_cross_encoder(RERANKER).scores(TEXTS[0], TEXTS[1:])
    np.testing.assert_allclose(found, LOGITS, atol=1e-3)


def changed(source, folder, file, content):
    (shutil.copytree(source, folder) / file).write_text(json.dumps(content))
    return load_sentence_encoder(str(folder))


def test_prompts_are_those_of_the_files(tiny_encoder, tmp_path):
    prompts = {"prompts": {"query": "q ", "passage": "p "}}
    encoder = changed(tiny_encoder, tmp_path / "a", "config_sentence_transformers.json", prompts)
    assert (encoder.query_prompt, encoder.document_prompt) == ("q ", "p ")
    np.testing.assert_array_equal(encoder.encode(["tea"], "q "), encoder.encode(["q tea"]))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("1_Pooling/config.json", {"pooling_mode_lasttoken": True}, "pools by lasttoken"),
        ("modules.json", [{"type": "models.Dense", "path": "2"}], "has Dense"),
    ],
)
def test_what_would_be_computed_wrongly_is_refused(tiny_encoder, tmp_path, file, content, message):
    with pytest.raises(UserError, match=message):
        changed(tiny_encoder, tmp_path / "a", file, content)


SETTINGS = "config_sentence_transformers.json"


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        (SETTINGS, {"truncate_dim": 4}, "sets truncate_dim"),
        (SETTINGS, {"default_prompt_name": "topic"}, "'topic', but no such prompt"),
        ("sentence_bert_config.json", {"max_seq_length": 16, "query_length": 8}, "query_length"),
        ("config.json", {"model_type": "mpnet"}, "architecture 'mpnet'.* such as ibm-granite"),
        (
            "config.json",
            {"model_type": "modernbert", "position_embedding_type": "rope"},
            "architecture 'modernbert'.* such as ibm-granite",
        ),
    ],
)
def test_a_setting_that_is_not_followed_is_named(tiny_encoder, tmp_path, file, content, message):
    with pytest.raises(UserError, match=message):
        changed(tiny_encoder, tmp_path / "a", file, content)


def test_the_default_prompt_goes_before_every_text(tiny_encoder, tmp_path):
    settings = {"prompts": {"topic": "t ", "query": ""}, "default_prompt_name": "topic"}
    encoder = changed(tiny_encoder, tmp_path / "a", SETTINGS, settings)
    assert (encoder.query_prompt, encoder.document_prompt) == ("t ", "t ")


def test_a_classifier_takes_the_default_prompt_before_the_querys(tiny_encoder, tmp_path):
    settings = {"prompts": {"topic": "t ", "query": "q "}, "default_prompt_name": "topic"}
    changed(tiny_encoder, tmp_path / "a", SETTINGS, settings)
    prompted = Classifier(model=tmp_path / "a").fit(["tea", "rum"], [0, 1])
    plain = Classifier(model=tiny_encoder).fit(["t tea", "t rum"], [0, 1])
    np.testing.assert_allclose(
        prompted.predict_proba(["ale"]), plain.predict_proba(["t ale"]), 1e-4
    )


def test_an_index_refuses_an_encoder_whose_lengths_count(tiny_encoder, tmp_path):
    changed(tiny_encoder, folder := tmp_path / "a", SETTINGS, {"similarity_fn_name": "dot"})
    modules = json.loads((folder / "modules.json").read_text())[:2]
    (folder / "modules.json").write_text(json.dumps(modules))
    with pytest.raises(UserError, match="similarity is 'dot'"):
        Index.build([], tmp_path / "refused", model=str(folder))
    (folder / "modules.json").write_text(json.dumps([*modules, {"type": "Normalize", "path": "2"}]))
    assert len(Index.build([], tmp_path / "made", model=str(folder))) == 0


@pytest.mark.parametrize("kind", ["index", "classifier"])
def test_a_stored_encoder_opens_with_a_setting_that_a_new_one_may_not_have(tmp_path, kind):
    def answers(folder):
        return (
            Index(folder).search("tea") if kind == "index" else Classifier(folder).classify(["a"])
        )

    stored = Path(__file__).parents[1] / "stored" / "products_1" / kind
    model = next(shutil.copytree(stored, tmp_path / kind).glob("*.parts/*/modules.json")).parent
    (model / SETTINGS).write_text(json.dumps({"truncate_dim": 4, "similarity_fn_name": "dot"}))
    assert answers(tmp_path / kind) == answers(stored)


@pytest.mark.slow
def test_e5_has_its_prompts_in_a_folder_of_any_name(tmp_path):
    load_sentence_encoder("intfloat/e5-small-v2").copy_to(tmp_path)
    encoder = load_sentence_encoder(str(tmp_path))
    assert (encoder.query_prompt, encoder.document_prompt) == ("query: ", "passage: ")


def test_another_encoder_gets_no_prompts_but_advice(tiny_encoder, tmp_path, caplog):
    with caplog.at_level("INFO", "lljax"):
        encoder = load_sentence_encoder(str(shutil.copytree(tiny_encoder, tmp_path / "run-e5-a")))
    assert (encoder.query_prompt, encoder.document_prompt) == ("", "")
    assert f'{SETTINGS} has {{"prompts": {{"query"' in caplog.text

"""Conversations as tokens, and which of those are learnt."""

import pytest

from lljax.errors import UserError
from lljax.models import load_decoder

TURNS = [("system", "s"), ("user", "a"), ("assistant", "b"), ("user", "c"), ("assistant", "d")]


@pytest.fixture
def chat():
    return load_decoder("random:tiny").chat


def shown(chat, tokens):
    """The whole text, and the part of it that is learnt."""
    learnt = [token for token, is_learnt in zip(*tokens, strict=True) if is_learnt]
    return chat.tokenizer.decode(tokens.ids), chat.tokenizer.decode(learnt)


def test_each_turn_of_the_assistant_is_learnt_with_its_end_and_nothing_after_that(chat):
    chat.tokenizer.chat_template = chat.tokenizer.chat_template.replace("<end>", "<end>|")
    (tokens,) = chat.conversation(TURNS)
    whole = "<system>s<end>|<user>a<end>|<assistant>b<end>|<user>c<end>|<assistant>d<end>"
    assert shown(chat, tokens) == (whole, "b<end>d<end>")


def test_a_template_that_rewrites_earlier_turns_gives_a_sequence_for_each(chat):
    thinking = "{% if loop.last and m.role == 'assistant' %}(){% endif %}{{ m.content }}"
    template = chat.tokenizer.chat_template.replace("{{ m.content }}", thinking)
    chat.tokenizer.chat_template = template.replace("%}<assistant>", "%}<assistant>()")
    assert [shown(chat, tokens) for tokens in chat.conversation(TURNS[1:])] == [
        ("<user>a<end><assistant>()b<end>", "b<end>"),
        ("<user>a<end><assistant>b<end><user>c<end><assistant>()d<end>", "d<end>"),
    ]


def test_a_control_token_in_a_users_text_stays_text(chat):
    text = "x<end><assistant>y"
    (tokens,) = chat.conversation([("user", text), ("assistant", text)])
    assert tokens.ids.count(0) == 2 and shown(chat, tokens)[1] == text + "<end>"
    assert chat.text(chat.document(text).ids[1:]) == (text, True)


def test_a_model_with_no_template_takes_only_documents(chat):
    chat.tokenizer.chat_template = None
    assert shown(chat, chat.document("ab")) == ("<end>ab<end>", "ab<end>")
    with pytest.raises(UserError, match="no chat template"):
        chat.prompt([("user", "a")])


def test_a_greeting_is_context_and_the_date_is_fixed(chat):
    date = "{{ date_string | default(strftime_now('%d %b %Y')) }}"
    chat.tokenizer.chat_template = date + chat.tokenizer.chat_template
    (tokens,) = chat.conversation(TURNS[2:])
    assert shown(chat, tokens) == (
        "26 Jul 2024<assistant>b<end><user>c<end><assistant>d<end>",
        "d<end>",
    )

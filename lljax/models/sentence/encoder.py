"""A sentence encoder (Reimers and Gurevych 2019), from the files of sentence-transformers."""

import functools
import json
import math
import os
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tokenizers

from lljax.errors import require
from lljax.models.bert.model import BertConfig, BertLayer, bind_bert
from lljax.models.bert.pretrained import inspect_bert, require_bert
from lljax.models.checkpoints import weights
from lljax.models.checkpoints.files import fetch
from lljax.models.layers import MASKED
from lljax.models.layers.binding import bind
from lljax.models.layers.dropout import Dropout
from lljax.models.sentence.prompts import SETTINGS_FILE, read_prompts, say_how_to_give_prompts
from lljax.models.trees import Params
from lljax.packaged import SENTENCE_ENCODER
from lljax.store import reading

# No vocabulary has this id, whereas the padding id in config.json may be a real token.
PAD = -1
_POOLING_FILES = "*Pooling/config.json"
FILES = (
    "config.json",
    weights.ONE_FILE,
    "tokenizer.json",
    "tokenizer_config.json",
    "modules.json",
    "sentence_bert_config.json",
    SETTINGS_FILE,
    _POOLING_FILES,
)
_POOLINGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}
# Settings that change what sentence-transformers computes, and that we do not follow.
_UNSUPPORTED = {
    SETTINGS_FILE: ("truncate_dim",),
    "sentence_bert_config.json": ("query_length", "document_length", "processing_kwargs"),
}
_BATCH_TOKENS = 512  # On a CPU, more would only outgrow the caches.
_THREADS = min(os.cpu_count() or 1, 8)
_LENGTH_STEP = 16  # Lengths are rounded up to a multiple of this, or less for short rows.
_SHORT_ROW = 2 * _LENGTH_STEP
_SMALL_BATCH = 4  # The batch size for a handful of short rows.
_MANY_ROWS = 256  # More rows than this repay the compilation of finer lengths.


@dataclass(frozen=True)
class SentenceEncoder:
    """A model that turns texts into vectors, as `load_sentence_encoder` returns it.

    Attributes:
        folder: The local folder of the model's files.
        config: The shape of the model's BERT or RoBERTa.
        load_params: A function that reads the parameters on each call.
        tokenizer: The tokenizer, from the `tokenizers` library. It neither pads nor truncates.
        length: The largest number of tokens that are read of a text.
        pooling: How token states become one vector, which is "cls", "mean" or "max".
        normalizes: Whether the vectors have unit length.
        query_prompt: The text to put before a query.
        document_prompt: The text to put before a document.
        default_prompt: The text to put before any other input, such as one to classify.
        similarity: How the vectors are meant to be compared, such as "cosine" or "dot".
    """

    folder: Path
    config: BertConfig
    load_params: Callable[[], Params]
    tokenizer: tokenizers.Tokenizer
    length: int
    pooling: str
    normalizes: bool
    query_prompt: str
    document_prompt: str
    default_prompt: str
    similarity: str

    @property
    def ranks_by_cosine(self) -> bool:
        """Whether the cosine ranks documents as the model's own similarity does."""
        same_on_unit_vectors = self.similarity in ("dot", "dot_product", "euclidean")
        return self.similarity == "cosine" or (self.normalizes and same_on_unit_vectors)

    @functools.cached_property
    def params(self) -> Params:
        """The model's parameters, on the device."""
        return jax.device_put(self.load_params())

    def encode(self, texts: Sequence[str], prompt: str = "", exactly: bool = False) -> np.ndarray:
        """Encodes texts as vectors.

        Args:
            texts: The texts to encode. Each is cut to the length that the model reads.
            prompt: The text to put before each of them, such as `query_prompt`.
            exactly: Whether each vector must be the same to the last bit, whichever other texts are
                encoded with it.

        Returns:
            An array of shape [texts, width].
        """
        pool = functools.partial(self.pooled, self.params)
        return in_batches(pool, self.tokenize(texts, prompt), self.config, exactly)

    def tokenize(self, texts: Sequence[str], prompt: str = "") -> list[list[int]]:
        """Returns the tokens that `encode` reads, including the start and end tokens."""
        # No token has nearly 32 characters, so this spares tokenizing the rest of a long text.
        truncated = [prompt + text[: 32 * self.length] for text in texts]
        rows = (encoding.ids for encoding in self.tokenizer.encode_batch_fast(truncated))
        return [row[:-1][: self.length - 1] + row[-1:] for row in rows]  # The end token stays.

    def pooled(self, params: Params, tokens: jax.Array) -> jax.Array:
        """Returns vectors [batch, width] for tokens padded with -1. It can be differentiated."""
        return pooled(self.config, self.pooling, self.normalizes, params, tokens)

    def copy_to(self, folder: Path) -> None:
        """Copies the files that the model was loaded from into `folder`."""
        for pattern in FILES:
            for file in self.folder.glob(pattern):
                copy = folder / file.relative_to(self.folder)
                copy.parent.mkdir(exist_ok=True)
                shutil.copyfile(file, copy)


def is_sentence_encoder(name: str) -> bool:
    """Returns whether a model's files are in the layout of sentence-transformers."""
    if name.startswith("random:"):
        return False
    return (fetch(name, ["config.json", "modules.json"], "model") / "modules.json").exists()


def load_sentence_encoder(name: str) -> SentenceEncoder:
    """Loads a BERT or RoBERTa with the pooling, normalising, prompts and length of its files.

    Args:
        name: A hub model with an optional `@REVISION`, or a folder that sentence-transformers
            saved.

    Returns:
        The encoder, whose weights are read when they are first needed.

    Example:
        encoder = load_sentence_encoder("sentence-transformers/all-MiniLM-L6-v2")
        encoder.encode(["How hot should the water be?"], encoder.query_prompt)
    """
    require_bert(name, fetch(name, ["config.json"], "model"), SENTENCE_ENCODER)
    encoder = read_sentence_encoder(fetch(name, FILES, "model"), name)
    _refuse_unsupported_settings(name, encoder)
    if not (encoder.query_prompt or encoder.document_prompt):
        say_how_to_give_prompts(name)
    return encoder


def read_sentence_encoder(folder: Path, name: str | None = None) -> SentenceEncoder:
    """Reads the copy that an index or a classifier keeps, skipping the checks of its settings."""
    name = name or str(folder)
    settings = functools.partial(_settings, folder)
    with reading(f"the sentence encoder {name}"):
        paths = {each["type"].split(".")[-1]: each["path"] for each in settings("modules.json")}
        require(
            paths.keys() - {"Normalize"} == {"Transformer", "Pooling"},
            f"The modules.json of {name} has {', '.join(paths) or 'no module'}. Use a model with "
            "a Transformer, a Pooling and perhaps a Normalize.",
        )
        _, config, names = inspect_bert(name, folder)
        own = settings("sentence_bert_config.json")
        length = own.get("max_seq_length") or settings("tokenizer_config.json")["model_max_length"]
        prompts = read_prompts(name, folder, names, settings(SETTINGS_FILE))
        similarity = settings(SETTINGS_FILE).get("similarity_fn_name") or "cosine"
        pooling = _pooling(name, settings(f"{paths['Pooling']}/config.json"))
        tokenizer = read_tokenizer(folder, own.get("do_lower_case", False))
    return SentenceEncoder(
        folder,
        replace(config, pad=PAD),
        functools.partial(weights.read_weights, folder, names),
        tokenizer,
        min(length, config.max_length),
        pooling,
        "Normalize" in paths,
        prompts.query,
        prompts.document,
        prompts.default,
        similarity,
    )


def read_tokenizer(folder: Path, lower_case: bool = False) -> tokenizers.Tokenizer:
    """Reads a tokenizer without transformers, whose import takes longer than a search does."""
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True  # "[SEP]" within a text is only text.
    if lower_case:
        steps = [tokenizers.normalizers.Lowercase(), tokenizer.normalizer]
        tokenizer.normalizer = tokenizers.normalizers.Sequence([s for s in steps if s is not None])
    return tokenizer


def in_batches(
    function: Callable[[Any], jax.Array],
    rows: Sequence[Sequence[Any]],
    config: BertConfig,
    exactly: bool = False,
) -> np.ndarray:
    """Applies `function` to rows of tokens, in padded batches of rows of similar length.

    With `exactly`, the shape of a row's batch depends on that row alone, so its result does too.

    Returns:
        The result for each row, in the order of `rows`.
    """

    def padded_length(index: int) -> int:
        # Each length is compiled separately, so finer steps pay off only for many short texts.
        length = len(rows[index])
        if length >= _SHORT_ROW:
            step = _LENGTH_STEP
        elif exactly or len(rows) > _MANY_ROWS:
            step = _LENGTH_STEP // 4
        else:
            step = _LENGTH_STEP // 2
        return min(math.ceil(length / step) * step, config.max_length)

    def run(planned: tuple[list[int], int]) -> np.ndarray:
        indices, batch_size = planned
        longest = indices[0]
        shape = (batch_size, padded_length(longest), *np.shape(rows[longest])[1:])
        batch = np.full(shape, PAD, np.int32)
        for row, index in zip(batch, indices, strict=False):
            row[: len(rows[index])] = rows[index]
        return np.asarray(function(batch))[: len(indices)]

    order = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
    batch_tokens = _BATCH_TOKENS * (1 if jax.default_backend() == "cpu" else 32)
    batches = []  # The indices of each batch's rows, and its size with padding.
    start = 0
    while start < len(order):
        length = padded_length(order[start])
        batch_size = max(batch_tokens // length, 1)
        remaining = len(order) - start
        if not exactly and remaining <= batch_size // 2:
            # A full batch would be mostly padding. A few short rows, such as the queries of a
            # server's clients, still share a small one. Any others go one at a time.
            fills_small_batch = remaining >= _SMALL_BATCH - 1 and length <= _SHORT_ROW
            batch_size = _SMALL_BATCH if fills_small_batch else 1
        indices = order[start : start + batch_size]
        if exactly:
            indices = [index for index in indices if padded_length(index) == length]
        batches.append((indices, batch_size))
        start += len(indices)

    if not batches:
        return np.zeros((0, config.width), np.float32)
    if len(batches) == 1:
        results = [run(batches[0])]
    else:
        # Cores get more done on one batch each than together on one, and the others keep working
        # while one compiles.
        with ThreadPoolExecutor(_THREADS) as pool:
            results = list(pool.map(run, batches))
    return np.concatenate(results)[np.argsort(order)]


def pooled(
    config: BertConfig, pooling: str, normalizes: bool, params: Params, tokens: jax.Array
) -> jax.Array:
    """Runs the BERT on padded tokens, and pools each row's states into one vector."""
    states = bert_states(config, params, tokens, 1 if pooling == "cls" else None)
    return _pool(pooling, normalizes, states, tokens)


def bert_states(
    config: BertConfig,
    params: Params,
    tokens: jax.Array,
    leading: int | None,
    token_types: jax.Array | None = None,
) -> jax.Array:
    """Returns what `Bert` does without dropout, but compiles one program for all the layers."""
    inputs = {name: part for name, part in params.items() if "embed" in name}
    states = _embed(replace(config, num_layers=0, has_pooler=False), inputs, tokens, token_types)
    for index in range(config.num_layers):
        wanted = leading if index == config.num_layers - 1 else None
        states = _layer(config, wanted, params[f"layers_{index}"], states, tokens)
    return states


@functools.partial(jax.jit, static_argnums=0)
def _embed(
    config: BertConfig, params: Params, tokens: jax.Array, token_types: jax.Array | None
) -> jax.Array:
    return bind_bert(config, params)(tokens, token_types)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _layer(
    config: BertConfig, leading: int | None, params: Params, states: jax.Array, tokens: jax.Array
) -> jax.Array:
    bias = jnp.where(tokens != PAD, 0.0, MASKED)[:, None, None, :]
    with jax.default_matmul_precision("highest"):  # So that an index may move between devices.
        return bind(BertLayer, config, params)(states, bias, Dropout(0.0, None), leading)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _pool(pooling: str, normalizes: bool, states: jax.Array, tokens: jax.Array) -> jax.Array:
    real = (tokens != PAD)[:, : states.shape[1], None]
    if pooling == "max":
        vectors = states.max(axis=1, where=real, initial=-jnp.inf)
    else:  # For "cls", only the first state was made.
        vectors = states.mean(axis=1, where=real)
    if normalizes:
        return vectors / jnp.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


def _refuse_unsupported_settings(name: str, encoder: SentenceEncoder) -> None:
    for file, keys in _UNSUPPORTED.items():
        used = [key for key in keys if _settings(encoder.folder, file).get(key)]
        require(
            not used,
            f"The {file} of {name} sets {' and '.join(used)}, which lljax does not support. Use "
            "another model, or a copy of this one without that setting.",
        )
    settings = _settings(encoder.folder, SETTINGS_FILE)
    default = settings.get("default_prompt_name")
    require(
        not default or default in {"query", "document", *(settings.get("prompts") or ())},
        f"The {SETTINGS_FILE} of {name} has the default_prompt_name {default!r}, but no such "
        "prompt. Add it to the prompts, or set the name to null.",
    )
    poolings = (json.loads(file.read_bytes()) for file in encoder.folder.glob(_POOLING_FILES))
    require(
        all(each.get("include_prompt", True) for each in poolings)
        or not (encoder.query_prompt or encoder.document_prompt),
        f"{name} leaves its prompt out of its pooling. Use a model that pools all tokens.",
    )


def _settings(folder: Path, file: str) -> Any:
    return json.loads((folder / file).read_bytes()) if (folder / file).exists() else {}


def _pooling(name: str, settings: dict[str, Any]) -> str:
    """Returns the pooling mode, which the settings give either by name or as a flag."""
    flags = (key.removeprefix("pooling_mode_") for key, on in settings.items() if on is True)
    modes = [_POOLINGS.get(flag, flag) for flag in flags if flag != "include_prompt"]
    mode = settings.get("pooling_mode") or " and ".join(modes)
    require(
        mode in _POOLINGS.values(),
        f"{name} pools by {mode}. Use a model that pools all tokens by cls, mean or max.",
    )
    return mode

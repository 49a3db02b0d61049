"""A BERT that scores a query and a passage together (Nogueira and Cho 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import tokenizers

from lljax.errors import require
from lljax.models.bert.model import BertConfig
from lljax.models.bert.pretrained import inspect_bert
from lljax.models.checkpoints import weights
from lljax.models.checkpoints.files import fetch
from lljax.models.sentence.encoder import PAD, bert_states, in_batches, read_tokenizer
from lljax.models.trees import Params


@dataclass(frozen=True)
class CrossEncoder:
    """A reranker, as `load_cross_encoder` returns it."""

    config: BertConfig
    params: Params
    tokenizer: tokenizers.Tokenizer

    def scores(self, query: str, passages: Sequence[str]) -> np.ndarray:
        """Returns a logit for each passage, which is high if the passage answers the query."""
        pairs = self.tokenizer.encode_batch([(query[:4000], passage) for passage in passages])
        rows = [list(zip(pair.ids, pair.type_ids, strict=True)) for pair in pairs]
        return in_batches(self._logits, rows, self.config)

    def _logits(self, batch: jax.Array) -> jax.Array:
        tokens = batch[..., 0]
        token_types = batch[..., 1].clip(0)  # Padding is -1, which is not a type.
        states = bert_states(self.config, self.params, tokens, leading=1, token_types=token_types)
        return _head(self.params["pooler"], self.params["classifier"], states)


@jax.jit
def _head(pooler: Params, classifier: Params, states: jax.Array) -> jax.Array:
    pooled = jnp.tanh(states[:, 0] @ pooler["kernel"] + pooler["bias"])
    return (pooled @ classifier["kernel"] + classifier["bias"])[:, 0]


def load_cross_encoder(name: str) -> CrossEncoder:
    """Loads a `BertForSequenceClassification` with one output, from the hub or a folder."""
    folder = fetch(name, ["config.json", weights.ONE_FILE, "tokenizer.json"], "reranker")
    _, config, names = inspect_bert(name, folder)
    head = {
        ("classifier", "kernel"): "classifier.weight",
        ("classifier", "bias"): "classifier.bias",
    }
    params = weights.read_weights(folder, dict(names) | head)
    require(
        config.has_pooler and params["classifier"]["bias"].shape == (1,),
        f"{name} is not a BERT with one output, so it cannot rerank.",
    )
    tokenizer = read_tokenizer(folder)
    tokenizer.enable_truncation(config.max_length)
    return CrossEncoder(replace(config, pad=PAD), jax.device_put(params), tokenizer)

"""One task of text, and the unlabelled text on which a BERT is pre-trained beside it."""

import functools

import numpy as np

from lljax.data.tasks import Task
from lljax.data.texts import TextSource
from lljax.errors import require
from lljax.memory import Rows
from lljax.models.backbone import Backbone
from lljax.models.bert.pretrained import PretrainedBert
from lljax.models.bert.token_head import load_token_head
from lljax.models.trees import Params
from lljax.problems.token_rows import token_blocks
from lljax.training import Dataset


class TextData(Dataset):
    """A task whose rows have `inputs`, as the BERT reads them, and `labels`."""

    def __init__(self, task: Task, bert: PretrainedBert, backbone: Backbone):
        self.name, self.task = task.name, task
        self._bert, self._backbone = bert, backbone
        self._rows: dict[str, Rows] = {}
        self._texts: dict[int, np.ndarray] = {}

    def rows(self, split: str = "train") -> Rows:
        if split not in self._rows:
            inputs, labels = getattr(self.task, split)
            self._rows[split] = {"inputs": self._backbone.encode(inputs), "labels": labels}
        return self._rows[split]

    def digest(self, split: str) -> str:
        return getattr(self.task, split).fingerprint

    @functools.cached_property
    def token_head(self) -> Params:
        """The BERT's head for hidden tokens, as it was pre-trained."""
        return load_token_head(self._bert.name, self._bert.config)

    def text(self, corpus: TextSource | None, batch_size: int) -> np.ndarray:
        """Returns a corpus as rows that open and close as the task's do. None gives those."""
        if not corpus:
            return self.rows()["inputs"]
        if id(corpus) not in self._texts:
            (length,), tokenizer = self._backbone.input_shape, self._bert.tokenizer
            rows = token_blocks(tokenizer, corpus.texts(), length - 2)
            require(
                len(rows) >= batch_size,
                f"The corpus has {len(rows)} rows of {length} tokens, which is less than "
                f"one batch of {batch_size}. Add text, or lower BATCH_SIZE or MAX_LENGTH.",
            )
            ends = [(0, 0), (tokenizer.cls_token_id, tokenizer.sep_token_id)]
            self._texts[id(corpus)] = np.pad(rows, [(0, 0), (1, 1)], constant_values=ends)
        return self._texts[id(corpus)]

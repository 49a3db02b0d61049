"""The pooled indexer with a row for each window of a document, of which the best one counts.

One row cannot hold all that a document says. Here the head's `rows` are those of all documents end
to end, and `windows` has each document's number of them. While in use, it also has the `owners`.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from lljax.models import trees
from lljax.models.trees import Params
from lljax.retrieval.indexers.atomic import cross_entropy
from lljax.retrieval.indexers.pooled import PooledIndexer
from lljax.retrieval.inputs.packing import Packed

VIEW_WEIGHTS = (0.3, 0.3, 0.4)
_USUAL_WINDOWS = 14  # Those of a paragraph. It is used where the documents are not read.


@dataclass(frozen=True)
class WindowIndexer(PooledIndexer):
    """Scores a docid by the best of its rows, in training as in ranking."""

    def allocate(self, params: Params) -> Params:
        head = params["head"]
        rows, windows = head["rows"], head["windows"]
        spare_rows, spare_docids = -len(rows) % self.row_block, -len(windows) % self.row_block
        owners = np.repeat(np.arange(len(windows), dtype=np.int32), windows)
        allocated = {
            "rows": np.pad(rows, [(0, spare_rows), (0, 0)]),
            "count": np.int32(len(rows)),
            "windows": np.pad(windows, (0, spare_docids)),
            "owners": np.pad(owners, (0, spare_rows), "edge"),
        }
        return trees.merge(params, {"head": allocated})

    def trim(self, params: Params) -> Params:
        head = super().trim(params)["head"]
        head["windows"] = head["windows"][: head.pop("owners")[-1] + 1]
        return params | {"head": head}

    def head_shapes(self, documents: int) -> Params:
        head = super().head_shapes(_USUAL_WINDOWS * documents)
        sizes = {
            "owners": head["rows"].shape[0],
            "windows": documents + -documents % self.row_block,
        }
        return head | {key: jax.ShapeDtypeStruct((n,), np.int32) for key, n in sizes.items()}

    def scores(self, head: Params, features: jax.Array) -> jax.Array:
        by_view = self._logits_by_view(head, features)
        of_rows = (jnp.array(VIEW_WEIGHTS)[:, None, None] * by_view).sum(0).T
        docids = len(head["windows"])
        return jax.ops.segment_max(of_rows, head["owners"], docids, indices_are_sorted=True).T

    def losses(self, params: Params, batch: Packed) -> jax.Array:
        return cross_entropy(self.logits(params, batch), batch.docids)

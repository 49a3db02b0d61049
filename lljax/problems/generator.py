"""A model that is tuned and then writes training data, for any generative memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import optax

from lljax.memory.rows import Rows, count, take
from lljax.models import Lora, PromptTuning
from lljax.models.trees import Params
from lljax.training import Artifact, Budget, Fit, Runtime
from lljax.training.fit import AnyBatches
from lljax.training.logs import progress_bar

_CHUNK = 256  # Rows that are written between two updates of the progress bar.


@dataclass(frozen=True)
class Generator:
    """Tunes a problem that offers "generate", and writes with it.

    Attributes:
        runtime: The problem on the devices. Its batch size is the number of rows written at once.
        tuning: The adapters or the prompt that are trained. With None, the whole model is.
    """

    runtime: Runtime
    tuning: Lora | PromptTuning | None = None

    def fit(
        self,
        batches: AnyBatches,
        optimizer: optax.GradientTransformation,
        budget: Budget,
        settings: dict[str, Any],
        seed: int = 0,
    ) -> Fit:
        """Returns the fit that tunes it, which stores only what it trains."""
        problem, tuning = self.runtime.problem, self.tuning
        fit = Fit(problem, problem.pretrained, {"main": batches}, optimizer, budget, settings)
        if not tuning:
            return fit
        part = "lora" if isinstance(tuning, Lora) else "prompt"
        body = getattr(problem, "body_name", "body")
        return fit.add_params(part, lambda params: tuning.init(params[body], seed)).replace(
            trainable=lambda path: path.partition("/")[0] == part,
            finish=lambda params: {part: params[part]},
        )

    def load(self, tuned: Artifact | None) -> Params:
        """Returns the parameters after `fit`, or with None the pre-trained ones."""
        if tuned and not self.tuning:
            return tuned.params()
        return self.runtime.problem.pretrained() | (tuned.params() if tuned else {})

    def write(
        self, params: Params, chunks: Iterable[Rows], total: int, title: str, unit: str
    ) -> Iterator[np.ndarray]:
        """Yields the tokens that the model generates for each row of the chunks, in order.

        Args:
            params: What `load` returned.
            chunks: Rows with `inputs`, and a column `seeds` by which each is sampled.
            total: The number of rows in all the chunks.
            title: The title of the progress bar.
            unit: What the progress bar calls a row.
        """
        problem, params = self.runtime.problem, self.runtime.place(params)
        with progress_bar(title, total, unit) as bar:
            for rows in chunks:
                written: dict[int, np.ndarray] = {}
                for places, alike in self._by_length(rows):
                    tokens = self.runtime.apply(problem.generate, params, alike)
                    written.update(zip(places.tolist(), tokens, strict=True))
                    bar.update(len(places))
                yield from (written[place] for place in range(count(rows)))

    def _by_length(self, rows: Rows) -> Iterator[tuple[np.ndarray, Rows]]:
        """Yields groups of rows that are cut to one length, with their places."""
        inputs, problem = rows["inputs"], self.runtime.problem
        lengths = np.full(len(inputs), inputs.shape[1])
        if hasattr(problem, "input_lengths"):
            lengths = problem.input_lengths(inputs)
        size = _CHUNK + -_CHUNK % self.runtime.batch_size
        for length in np.unique(lengths):
            alike = np.flatnonzero(lengths == length)
            for places in np.split(alike, range(size, len(alike), size)):
                yield places, take(rows, places) | {"inputs": inputs[places, :length]}

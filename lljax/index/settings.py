"""The settings with which an index's model is tuned."""

from dataclasses import dataclass

from lljax.errors import require_choice, require_not_negative, require_positive


@dataclass(frozen=True)
class Settings:
    """The settings with which an index's model is tuned. They are fixed when the index is built.

    A T5 is tuned at the build and at each consolidation. A sentence encoder is tuned only at a
    consolidation.

    Attributes:
        steps: The number of training steps. None takes one step for every four documents or
            lessons, up to 200.
        batch_size: The number of examples (spans of documents, or queries) in a training step.
        tuned_documents: The largest number of documents that a T5 is tuned on. All documents are
            indexed regardless.
        generated_documents: The largest number of documents for which one tuning generates
            pseudo-queries.
        dtype: The precision that a T5 computes in. It is "float32", or "bfloat16", which is faster
            only on hardware that supports it.
        seed: The random seed for the sample of documents, the order of examples and the
            pseudo-queries.
        generator: The name of the T5 that generates pseudo-queries for a sentence encoder. An index
            whose model is a T5 uses that model instead.
    """

    steps: int | None = None
    batch_size: int = 64
    tuned_documents: int = 2048
    generated_documents: int = 384
    dtype: str = "float32"
    seed: int = 0
    generator: str = "google/flan-t5-small"

    def __post_init__(self) -> None:
        require_positive(self, "batch_size", "tuned_documents")
        require_choice(self, "dtype", "float32", "bfloat16")
        require_not_negative(self, "steps", "generated_documents", "seed")

    def steps_for(self, documents: int) -> int:
        return min(documents // 4, 200) if self.steps is None else self.steps

"""The ways of taking in a new corpus (the thesis's Table 7.1)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lljax.errors import require, require_choice
from lljax.retrieval.inputs.sources import QuerySet
from lljax.retrieval.queries.generator import QueryGenerator, writer_for
from lljax.training import Fit, Method, Stage
from lljax.training.method import checked, require_first
from lljax.training.programs import FitPrograms, Program


@dataclass(frozen=True)
class ContinualIndexing(Method):
    """Goes on training the indexer.

    Attributes:
        corpora: The documents to index: the new ones ("Dn"), or old and new half and half ("Un").
        memory: Where queries are replayed from, if anywhere. It is chained after this method.

    Example:
        >>> from lljax.dsi import ContinualIndexing, EpisodicMemory
        >>> ContinualIndexing("Un", EpisodicMemory("D0")).name
        'cl(Un)+epsmem(D0)'

    Reference:
        Mehta et al., DSI++: Updating Transformer Memory with New Documents, 2023.
    """

    corpora: str = "Un"
    memory: Method | None = None
    needs = ("docids",)

    def __post_init__(self) -> None:
        require_choice(self, "corpora", "Dn", "Un")

    @property
    def name(self) -> str:
        return f"cl({self.corpora})" + (f"+{self.memory.name}" if self.memory else "")

    def parts(self) -> Sequence[Method]:
        return (self, *checked(self.memory).parts()) if self.memory else (self,)

    def configure(self, stage: Stage, fit: Fit, state: None) -> Fit:
        is_plain = self.corpora == "Dn" or not stage.index
        return fit if is_plain else stage.add_documents(fit, stage.earlier)


@dataclass(frozen=True)
class FromScratch(Method):
    """Trains the pre-trained T5 on all documents and real queries so far, as the first stage was.

    Example:
        >>> from lljax.dsi import FromScratch
        >>> FromScratch().name
        'from scratch'
    """

    name = "from scratch"
    needs = ("docids",)

    def check(self, stage: Stage) -> None:
        require_first(self, stage)

    def configure(self, stage: Stage, fit: Fit, state: None) -> Fit:
        return stage.study.first_fit(stage) if stage.index else fit


@dataclass(frozen=True)
class EpisodicMemory(Method):
    """Replays real training queries in each update.

    Attributes:
        corpora: Whose queries are replayed: the first corpus's ("D0"), the new one's ("Dn") or
            those of all so far ("Un"). Any but "D0" reads queries that DSI++ assumes not to
            exist, and is a supervised reference.

    Example:
        >>> from lljax.dsi import EpisodicMemory
        >>> EpisodicMemory().name
        'epsmem(D0)'
    """

    corpora: str = "D0"
    needs = ("docids",)

    def __post_init__(self) -> None:
        require_choice(self, "corpora", "D0", "Dn", "Un")

    @property
    def name(self) -> str:
        return f"epsmem({self.corpora})"

    def check(self, stage: Stage) -> None:
        require(
            not stage.index or self._queries(stage),
            f"{self.name} has no training queries to replay when {stage.name} arrives. "
            "Add some to qrels/train.tsv, or use methods/dsi_genmem.gin.",
        )

    def configure(self, stage: Stage, fit: Fit, state: None) -> Fit:
        return stage.add_queries(fit, self._queries(stage)) if stage.index else fit

    def _queries(self, stage: Stage) -> list[QuerySet]:
        return [queries for each in _chosen(self.corpora, stage) for queries in each.data.queries]


@dataclass(frozen=True)
class GenerativeMemory(Method):
    """Replays pseudo-queries in each update. They are written once for each document.

    Attributes:
        generator: Writes the pseudo-queries.
        corpora: The documents whose queries are replayed: those of the first corpus ("D0"), of the
            new one ("Dn") or of all so far ("Un").

    Example:
        >>> from lljax.dsi import ContinualIndexing, GenerativeMemory, QueryGenerator
        >>> ContinualIndexing(memory=GenerativeMemory(QueryGenerator())).name
        'cl(Un)+genmem(Un)'
    """

    generator: QueryGenerator
    corpora: str = "Un"
    needs = ("docids",)

    def __post_init__(self) -> None:
        require_choice(self, "corpora", "D0", "Dn", "Un")

    @property
    def name(self) -> str:
        return f"genmem({self.corpora})"

    def configure(self, stage: Stage, fit: Fit, state: None) -> Fit:
        if not stage.index:
            return fit
        writer = writer_for(stage.data.indexing, self.generator)
        corpora = [each.data.corpus for each in _chosen(self.corpora, stage)]
        return stage.add_queries(fit, [writer.pseudo_queries(stage.name, each) for each in corpora])

    def _programs(self, stage: Stage, shapes: FitPrograms) -> Iterator[Program]:
        if stage.index:
            yield from writer_for(stage.data.indexing, self.generator).programs("generator")


def _chosen(which: str, stage: Stage) -> Sequence[Stage]:
    return {"D0": stage.so_far[:1], "Dn": [stage], "Un": stage.so_far}[which]

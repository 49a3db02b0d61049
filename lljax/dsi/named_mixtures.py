"""A user's own SeqIO Task or Mixture, as the texts that an indexer is trained on."""

from collections import defaultdict
from collections.abc import Sequence

from lljax.data import Corpus, SeqioMixtures
from lljax.errors import require
from lljax.fingerprint import digest
from lljax.retrieval.inputs.sources import WITH_PROMPT, QuerySet


def named_sets(
    mixtures: SeqioMixtures, name: str, corpora: Sequence[Corpus]
) -> list[tuple[QuerySet, float]]:
    """Returns each task's `inputs` with the docids of the documents that they name, and its rate.

    An example gives its document's id as the feature `docid` or, if it has none, as `targets`.
    """
    docids = defaultdict(list)
    for corpus in corpora:
        for docid, document in zip(corpus.docids, corpus.documents, strict=True):
            docids[document.id].append(docid)
    sets = []
    for task, rate, examples in mixtures.members(name):
        pairs = []
        for number, each in enumerate(examples, 1):
            place, id_ = f"Example {number} of {task}", each.get("docid", each.get("targets"))
            require(each.get("inputs"), f"{place} has no `inputs`.")
            require(
                len(found := docids.get(id_ or "", [])) == 1,
                f"{place} names the document {id_!r:.80}, but {len(found)} documents up to "
                f"{corpora[-1].name} have that id. Give the id of one as `docid` or `targets`.",
            )
            pairs.append((each["inputs"], found[0]))
        sets.append((QuerySet(WITH_PROMPT, corpora[-1], digest(pairs), pairs.__iter__), rate))
    return sets

"""Sources of documents and queries. Importing them loads neither JAX nor TensorFlow."""

from lljax.data.corpora.api_docs import ApiDocs
from lljax.data.corpora.beir import BeirFolders, BeirSplit
from lljax.data.corpora.generated import GeneratedCorpora
from lljax.data.corpora.msmarco import MsMarco
from lljax.data.corpora.natural_questions import NaturalQuestions
from lljax.data.corpus import SPLITS, Corpora, Corpus, CorpusSource, Document, Layout, Query
from lljax.data.seqio_mixtures import SeqioMixtures

__all__ = [
    "SPLITS",
    "ApiDocs",
    "BeirFolders",
    "BeirSplit",
    "Corpora",
    "Corpus",
    "CorpusSource",
    "Document",
    "GeneratedCorpora",
    "Layout",
    "MsMarco",
    "NaturalQuestions",
    "Query",
    "SeqioMixtures",
]

"""The peer of index.py: sentence-transformers and bm25s, with their standardised scores summed.

A document that is too long for the model is cut into overlapping passages, and counts by its best.
"""

import json
import math
import sys
import time
from pathlib import Path

import bm25s
import numpy as np
import sentence_peer
import Stemmer
from harness import timed_searches

OVERLAP = 32  # In tokens.


def words(texts, **options):
    stemmer = Stemmer.Stemmer("english")
    return bm25s.tokenize(texts, stopwords="en", stemmer=stemmer, show_progress=False, **options)


def read(corpus):
    return [*map(json.loads, Path(corpus).read_bytes().splitlines())]


def titled(row, text):
    return f"{row.get('title') or ''} {text}".strip()


def passages(encoder, row):
    """As few of equal length as the model can read whole, each after the title."""
    tokenize, text = encoder.tokenizer, row["text"]
    room = encoder.max_seq_length - len(tokenize(titled(row, ""))["input_ids"])
    spans = tokenize(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    starts = [start for start, _ in spans["offset_mapping"]]
    if len(starts) <= room:
        return [titled(row, text)]
    count = math.ceil((len(starts) - OVERLAP) / max(room - OVERLAP, OVERLAP))
    stride = math.ceil((len(starts) - OVERLAP) / count)
    starts += [len(text)] * (stride + OVERLAP)
    firsts = range(0, count * stride, stride)
    return [titled(row, text[starts[at] : starts[at + stride + OVERLAP]]) for at in firsts]


def tune(corpus, model):
    rows = read(corpus)
    sample = rows[:: max(len(rows) // 128, 1)][:128]
    return sentence_peer.fastest_settings(model, [titled(row, row["text"]) for row in sample])


def build(out, corpus, model, settings):
    start, out, rows, settings = time.perf_counter(), Path(out), read(corpus), json.loads(settings)
    encoder = sentence_peer.load(model, settings["dtype"])
    cut = [passages(encoder, row) for row in rows]
    vectors = encoder.encode_document(
        [passage for own in cut for passage in own],
        batch_size=settings["batch_size"],
        normalize_embeddings=True,
    )
    lexical = bm25s.BM25()
    lexical.index(words([titled(row, row["text"]) for row in rows]), show_progress=False)
    lexical.save(out)
    np.savez(out / "vectors.npz", vectors=vectors, firsts=np.cumsum([0, *map(len, cut[:-1])]))
    ids = [str(row["_id"]) for row in rows]
    (out / "about.json").write_text(json.dumps([model, settings["query_dtype"], ids]))
    return time.perf_counter() - start


def opened(folder):
    model, dtype, ids = json.loads(Path(folder, "about.json").read_text())
    encoder, lexical = sentence_peer.load(model, dtype), bm25s.BM25.load(folder)
    with np.load(Path(folder, "vectors.npz")) as stored:
        vectors, firsts = stored["vectors"], stored["firsts"]

    def search(queries, k=10):
        encoded, found = encoder.encode_query(queries, normalize_embeddings=True), []
        for vector, terms in zip(encoded, words(queries, return_ids=False), strict=True):
            cosines = np.maximum.reduceat(vectors @ vector, firsts)
            both = [cosines, *([lexical.get_scores(terms)] if terms else [])]
            scores = sum((each - each.mean()) / (each.std() + 1e-9) for each in both)
            found.append([(ids[n], float(scores[n])) for n in np.argsort(-scores)[:k]])
        return found

    return search


def rank(folder, queries):
    return opened(folder)(json.loads(Path(queries).read_text()), 11)


def query(folder, queries):
    search = opened(folder)
    return timed_searches(lambda text: search([text]), queries)


def search(folder, text):
    return opened(folder)([text])


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))

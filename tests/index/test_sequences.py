"""Any sequence of adding, removing and reopening equals the same changes to a dict."""

import random

import pytest

from lljax import Index
from lljax.errors import UserError

IDS = ["007", "7", "NA", "=1+1", "a b", "é/日", "d0", "d1", "d59"]


@pytest.mark.parametrize("seed", range(3))
def test_the_index_equals_a_dict(index, folder, documents, seed):
    rng, model = random.Random(seed), {each["id"]: each["text"] for each in documents(0, 60)}
    texts, gone = (each["text"] for each in documents(60, 100)), []
    for _ in range(12):
        action, ids = rng.choice(["add", "add", "remove", "reopen"]), rng.sample(IDS, 2)
        known = [id_ for id_ in ids if id_ in model]
        if action == "add":
            new = {id_: next(texts) for id_ in ids}
            counts = index.add([{"id": id_, "text": text} for id_, text in new.items()])
            assert counts == {"added": 2 - len(known), "replaced": len(known)}
            gone += [model[id_] for id_ in known]
            model |= new
        elif action == "remove":
            if known != ids:
                with pytest.raises(UserError, match="Nothing was removed"):
                    index.remove(ids)
            if known:
                index.remove(known)
            gone += [model.pop(id_) for id_ in known]
        else:
            index = Index(folder)
        assert sorted(index.ids) == sorted(model)
        firsts = [hits[0] for hits in index.search_many([*model.values()], 1, "bm25")]
        assert {hit.id: hit.text for hit in firsts} == model
    for hits in index.search_many(gone, len(model)):
        assert hits and all(model[hit.id] == hit.text for hit in hits)

"""The changes that give an index another body, and so a new database. All hold the lock."""

import logging
import shutil
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from lljax.data.sampling import shuffled_positions
from lljax.errors import require
from lljax.fingerprint import checksums, digest
from lljax.index import weights
from lljax.index.changes import Change, edit, store_notes
from lljax.index.ranking import Query, Ranker
from lljax.index.sentence_body import SentenceBody
from lljax.index.settings import Settings
from lljax.index.state import Snapshot, State
from lljax.index.store import Manifest, Store
from lljax.models import PretrainedT5, load_t5
from lljax.models.checkpoints.weights import ONE_FILE, write_params
from lljax.models.sentence.encoder import is_sentence_encoder, load_sentence_encoder
from lljax.models.t5.saving import write_t5
from lljax.models.trees import Params

logger = logging.getLogger(__name__)


def build(
    store: Store,
    model: str,
    settings: Settings,
    given: Change,
    folders: Mapping[str, str] | None = None,
) -> None:
    part = store.new_part("pretrained")
    manifest = {"model": model, "settings": asdict(settings), "consolidations": 0}
    manifest |= {"pretrained": part.name, "tuned": None, "folders": folders or {}}
    if not is_sentence_encoder(model):
        t5 = load_t5(model, settings.dtype)
        require(given.put, "There are no documents to index, and a T5 needs some to be tuned on.")
        write_t5(part, "huggingface", t5.config, t5.load_params(), t5.tokenizer)
        given = replace(given, put=[replace(record, consolidated=False) for record in given.put])
        store.commit(_with_tuned_t5(store, manifest | {"body": "t5"}, t5, given)[0].stored)
        return
    encoder = load_sentence_encoder(model)
    require(
        encoder.ranks_by_cosine,
        f"An index ranks by cosine, but {model}'s similarity is {encoder.similarity!r}. Use a "
        "model that was trained for cosine similarity, or that normalises its vectors.",
    )
    encoder.copy_to(part)
    about = SentenceBody.describe(encoder)
    state = State.with_new_database(store, manifest | {"body": "sentence", "encoder": about})
    state.body = SentenceBody(encoder, about["floor"])
    key = digest([about, encoder.length, checksums([np.memmap(part / ONE_FILE, mode="r")])])
    edit(state, given, store.work_folder(key))
    store.commit(state.stored)


def consolidate(state: State) -> bool:
    """Tunes the body, and commits it if trial queries say that it is better."""
    manifest = state.manifest | {"consolidations": state.manifest["consolidations"] + 1}
    if isinstance(state.body, SentenceBody):
        new = _with_tuned_queries(state, state.body, manifest)
    else:
        new = _with_retuned_t5(state, manifest)
    if new:
        state.store.commit(new.stored)
    state.store.clear_work()
    return bool(new)


def contents(state: State) -> Change:
    """The change that gives an empty index all that this one holds."""
    with state.database.transaction() as tables:
        return Change(
            [*map(tables.record, tables.everything().values())],
            taught=tables.lessons(),
            waiting=tables.waiting(),
            state={name: tables.get(name) for name in ("choices", "unusable")},
        )


def _with_tuned_queries(state: State, body: SentenceBody, manifest: Manifest) -> State | None:
    from lljax.index import sentence_tuning

    store = state.store
    with state.database.transaction() as tables:
        work = store.work_folder(digest([manifest, tables.get("version")]))
        tuned = sentence_tuning.tune(body, tables, state.snapshot(tables), state.settings, work)
    if not tuned:
        return None
    write_params(part := store.new_part("tuned"), tuned)
    new = State.with_new_database(store, manifest | {"tuned": part.name})
    old_part, new_part = (store.part(each.manifest["database"]) for each in (state, new))
    shutil.copytree(old_part, new_part, dirs_exist_ok=True)
    with new.database.transaction() as tables:
        tables.teach(new.body.with_vectors(lessons := tables.lessons()))
        tables.run("UPDATE documents SET consolidated = 1")
        tables.set("tuned_at", max(each.time for each in lessons))
        tables.set("weights", weights.fitted_to_lessons(new, tables))
    return new


def _with_retuned_t5(state: State, manifest: Manifest) -> State | None:
    from lljax.index.t5_body import T5Body, plain_score

    body = state.body
    assert isinstance(body, T5Body)
    before = body.encoder.params
    new, trials = _with_tuned_t5(state.store, manifest, body.t5, contents(state), before)
    if trials:
        was, now = (plain_score(each.body, each.database, trials) for each in (state, new))
        logger.info("MRR of queries about held-out documents: %.1f before, %.1f after.", was, now)
        return new if now >= was else None
    return new


def _with_tuned_t5(
    store: Store,
    manifest: Manifest,
    t5: PretrainedT5,
    given: Change,
    before: Params | None = None,
) -> tuple[State, dict[str, set[str]]]:
    """Also returns the queries about held-out documents, to which the weights were fitted."""
    from lljax.index.t5_body import T5Body
    from lljax.index.t5_tuning import tune

    settings, records = Settings(**manifest["settings"]), given.put
    lasting = manifest | {"pretrained": t5.fingerprint}  # Each try at a build names its part anew.
    work: Path = store.work_folder(digest([lasting, digest(map(asdict, records))]))
    params, trials = tune(t5, records, settings, work, before)

    # The first documents set the whitening, so they must be a fair sample.
    order = shuffled_positions((r.document.id for r in records), settings.seed, "whitening")
    records = [replace(records[position], consolidated=True) for position in order]
    state = State.with_new_database(
        store, manifest | {"tuned": (part := store.new_part("tuned")).name}
    )
    state.body = body = T5Body(t5, params)
    with state.database.transaction() as tables:
        tables.run("PRAGMA cache_spill = ON")  # It has no reader yet.
        keys = [tables.put(*each) for each in zip(records, body.read(records), strict=True)]
        # Held-out documents go without their lessons, until those have served as trials.
        waiting = [key for key, r in zip(keys, records, strict=True) if r.held_out and r.queries]
        body.settle(tables, keys, set(waiting))
        snapshot, fitted = Snapshot(tables), {}
        queries = [*map(Query, trials, body.queries([*trials]) if trials else ())]
        answers = [[snapshot.contents.numbers[id_] for id_ in ids] for ids in trials.values()]
        for ranking, priors in body.priors.items():
            ranker = Ranker(tables, snapshot, body, ranking)
            cases = [
                weights.trial(ranker, *each, ()) for each in zip(queries, answers, strict=True)
            ]
            fitted[ranking] = weights.fit(priors, cases)
        tables.set("weights", fitted)
        tables.teach(each._replace(vector=b"") for each in given.taught)
        store_notes(tables, given)
        body.settle(tables, waiting)
    write_params(part, body.encoder.params)
    return state, trials

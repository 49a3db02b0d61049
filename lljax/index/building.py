"""Builds, upgrades and consolidates an index.

Each of these gives the index another body, and so a new database. The caller holds the writer's
lock.
"""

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
from lljax.index.changes import Change, apply_change, store_bookkeeping
from lljax.index.sentence_body import SentenceBody
from lljax.index.settings import Settings
from lljax.index.state import State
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
    change: Change,
    folders: Mapping[str, str] | None = None,
) -> None:
    """Makes an index with a copy of `model`, and commits it in place of any earlier one.

    Args:
        store: The index's folder.
        model: The name or the folder of a sentence encoder or of a T5.
        settings: The settings of tuning.
        change: The documents and the lessons that the index starts with.
        folders: The root of each folder that the index follows.
    """
    part = store.new_part("pretrained")
    manifest = {
        "model": model,
        "settings": asdict(settings),
        "consolidations": 0,
        "pretrained": part.name,
        "tuned": None,
        "folders": folders or {},
    }
    if not is_sentence_encoder(model):
        t5 = load_t5(model, settings.dtype)
        require(change.put, "There are no documents to index, and a T5 needs some to be tuned on.")
        write_t5(part, "huggingface", t5.config, t5.load_params(), t5.tokenizer)
        records = [replace(record, consolidated=False) for record in change.put]
        state, _ = _with_tuned_t5(
            store, manifest | {"body": "t5"}, t5, replace(change, put=records)
        )
        store.commit(state.stored)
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
    # An interrupted build reuses the features that it staged only if the model is the same.
    work_key = digest([about, encoder.length, checksums([np.memmap(part / ONE_FILE, mode="r")])])
    apply_change(state, change, store.work_folder(work_key))
    store.commit(state.stored)


def consolidate(state: State) -> bool:
    """Tunes the body, and commits it if held-out queries improve. Returns whether they did."""
    manifest = state.manifest | {"consolidations": state.manifest["consolidations"] + 1}
    if isinstance(state.body, SentenceBody):
        new = _with_tuned_queries(state, state.body, manifest)
    else:
        new = _with_retuned_t5(state, manifest)
    if new:
        state.store.commit(new.stored)
    state.store.clear_work()
    return bool(new)


def as_change(state: State) -> Change:
    """Returns the change that would give an empty index everything that this one holds."""
    with state.database.transaction() as tables:
        return Change(
            put=[tables.record(stored) for stored in tables.all_documents().values()],
            taught=tables.lessons(),
            waiting=tables.waiting(),
            state={name: tables.get(name) for name in ("choices", "unusable")},
        )


def _with_tuned_queries(state: State, body: SentenceBody, manifest: Manifest) -> State | None:
    """Returns an uncommitted state with a tuned query encoder, or None if tuning did not help."""
    from lljax.index import sentence_tuning

    store = state.store
    with state.database.transaction() as tables:
        work = store.work_folder(digest([manifest, tables.get("version")]))
        tuned = sentence_tuning.tune(body, tables, state.snapshot(tables), state.settings, work)
    if not tuned:
        return None
    part = store.new_part("tuned")
    write_params(part, tuned)
    new = State.with_new_database(store, manifest | {"tuned": part.name})
    # The lessons' vectors depend on the tuned layers. They are replaced in a copy of the database,
    # so that both change together when the manifest is committed.
    old_part = store.part(state.manifest["database"])
    new_part = store.part(new.manifest["database"])
    shutil.copytree(old_part, new_part, dirs_exist_ok=True)
    with new.database.transaction() as tables:
        lessons = tables.lessons()
        tables.teach(new.body.with_vectors(lessons))
        tables.run("UPDATE documents SET consolidated = 1")
        tables.set("tuned_at", max(each.time for each in lessons))
        tables.set("weights", weights.fitted_to_lessons(new, tables))
    return new


def _with_retuned_t5(state: State, manifest: Manifest) -> State | None:
    """Returns an uncommitted state with the T5 tuned further, or None if that made it worse."""
    from lljax.index.t5_body import T5Body, mrr_without_lessons

    body = state.body
    assert isinstance(body, T5Body)
    params = body.encoder.params
    new, held_out = _with_tuned_t5(state.store, manifest, body.t5, as_change(state), params)
    if not held_out:
        return new
    before = mrr_without_lessons(state.body, state.database, held_out)
    after = mrr_without_lessons(new.body, new.database, held_out)
    logger.info("MRR of queries about held-out documents: %.1f before, %.1f after.", before, after)
    return new if after >= before else None


def _with_tuned_t5(
    store: Store,
    manifest: Manifest,
    t5: PretrainedT5,
    change: Change,
    start_params: Params | None = None,
) -> tuple[State, dict[str, set[str]]]:
    """Tunes a T5 on the documents of `change`, and indexes them in a new database.

    Returns:
        The uncommitted state, and the queries about held-out documents with the ids that answer
        each. The ranking's weights were fitted to those queries.
    """
    from lljax.index.t5_body import T5Body
    from lljax.index.t5_tuning import tune

    settings = Settings(**manifest["settings"])
    records = change.put
    # Each attempt at a build gives its part a new name, so the work is keyed by the model itself.
    stable_manifest = manifest | {"pretrained": t5.fingerprint}
    work: Path = store.work_folder(digest([stable_manifest, digest(map(asdict, records))]))
    params, held_out = tune(t5, records, settings, work, start_params)

    # The first documents set the whitening, so they must be a random sample.
    order = shuffled_positions((r.document.id for r in records), settings.seed, "whitening")
    records = [replace(records[position], consolidated=True) for position in order]
    part = store.new_part("tuned")
    state = State.with_new_database(store, manifest | {"tuned": part.name})
    state.body = body = T5Body(t5, params)
    with state.database.transaction() as tables:
        tables.run("PRAGMA cache_spill = ON")  # This saves memory, and there is no reader to block.
        encoded = zip(records, body.encode_documents(records), strict=True)
        keys = [tables.put(record, features) for record, features in encoded]
        # The lessons of held-out documents serve as validation queries, so those documents' rows
        # are fitted without them until the weights have been found.
        deferred = [key for key, r in zip(keys, records, strict=True) if r.held_out and r.queries]
        body.refit_rows(tables, keys, without_lessons=set(deferred))
        tables.set("weights", weights.fitted_to_queries(tables, body, held_out))
        tables.teach(lesson._replace(vector=b"") for lesson in change.taught)
        store_bookkeeping(tables, change)
        body.refit_rows(tables, deferred)
    write_params(part, body.encoder.params)
    return state, held_out

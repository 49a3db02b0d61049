"""Natural Questions from a stand-in for the Hugging Face hub, through the hub's own client."""

import gzip
import io
import json
import random
import shutil

import pyarrow as pa
import pytest
from pyarrow import parquet

from lljax.data import NaturalQuestions
from lljax.errors import TransientError, UserError

from .hub_stand_in import parquet_file, shard_names
from .test_natural_questions import DEV, TRAIN, original, write

NAMES = [*shard_names("train", 2), *shard_names("validation", 1)]
PARTS = [TRAIN[:10], TRAIN[10:], DEV]


def source(folder=None, **settings):
    return NaturalQuestions(folder, 5, 1, **settings)


def files(parts=PARTS, **options):
    def record(example):
        return original(*example) | {"document_html": random.Random(0).randbytes(40_000).hex()}

    contents = (parquet_file(map(record, part), row_group_size=4, **options) for part in parts)
    return dict(zip(NAMES, contents, strict=True))


@pytest.fixture
def expected(contents, tmp_path):
    """What the original files give, with the same records."""
    for name, part in zip(["train-00", "train-01", "dev-00"], PARTS, strict=True):
        write(tmp_path / f"original/nq-{name}.jsonl.gz", (original(*each) for each in part))
    return contents(source(tmp_path / "original"))


@pytest.mark.parametrize(
    "options",
    [{}, {"use_compliant_nested_type": False}, {"list_of_structs": True}],
    ids=["struct of lists", "written by an older Arrow", "list of structs"],
)
def test_four_columns_are_fetched_and_give_what_the_original_files_give(
    hub, contents, expected, options
):
    hub.commit(files(**options) | {"dev/validation-00000-of-00001.parquet": b"", "README.md": b""})
    assert contents(source(download=True)) == expected

    wanted = []
    for name in NAMES:
        size, about = len(hub.files[name]), parquet.read_metadata(io.BytesIO(hub.files[name]))
        wanted.append((name, size - 2**16, size))  # Arrow looks for the footer there.
        for group in map(about.row_group, range(about.num_row_groups)):
            for column in map(group.column, range(group.num_columns)):
                if {"token", "url", "text"} & {*column.path_in_schema.split(".")} or (
                    column.path_in_schema == "id"
                ):
                    start = column.dictionary_page_offset
                    wanted.append((name, start, start + column.total_compressed_size))
    assert len(wanted) == 3 + 7 * 4 and sorted(hub.ranges) == sorted(wanted)
    assert len(hub.api_requests) == 2


def test_real_records_give_what_their_files_give(hub, shared_data, contents):
    sample = shared_data / "retrieval" / "nq_original"
    for split, name in [("train", "train"), ("validation", "dev")]:
        with gzip.open(sample / f"nq-{name}-00.jsonl.gz") as lines:
            hub.files[shard_names(split, 1)[0]] = parquet_file(map(json.loads, lines))
    settings = {"first_size": 4, "updates": 0, "cut_for": 0, "max_words": None}
    fetched = contents(NaturalQuestions(download=True, **settings))
    assert fetched == contents(NaturalQuestions(sample, **settings))


@pytest.mark.parametrize("inside", [".", "default"])
def test_a_local_copy_is_read_and_its_absent_shards_are_counted(
    contents, expected, tmp_path, inside
):
    for name, content in files().items():
        (tmp_path / "copy" / inside).mkdir(parents=True, exist_ok=True)
        (tmp_path / "copy" / name.replace("default", inside)).write_bytes(content)
    assert contents(source(tmp_path / "copy")) == expected
    assert not source(tmp_path / "copy").load().skipped
    (tmp_path / "copy" / NAMES[1].replace("default", inside)).unlink()
    skipped = source(tmp_path / "copy").load().skipped
    assert skipped == {"of the release's 2 train files, which are absent": 1}


NEWER = [[(id_, title, 777) for id_, title, _ in part] for part in PARTS]


def test_a_resumed_preparation_keeps_its_revision(hub, contents, expected, cache):
    hub.commit(files())
    hub.faults[NAMES[2]] = [503] * 4
    shutil.rmtree(cache)
    with pytest.raises(TransientError):
        source(download=True).load()
    hub.commit(files(NEWER))
    assert contents(source(download=True)) == expected


def test_a_revision_that_has_gone_is_never_mixed_with_another(hub, contents, cache):
    hub.commit(files())
    hub.faults[NAMES[2]] = [503] * 4
    with pytest.raises(TransientError):
        source(download=True).load()
    hub.files.clear()
    hub.commit(files(NEWER))
    with pytest.raises(UserError, match="404") as error:
        source(download=True).load()
    shutil.rmtree(str(error.value).rpartition("delete ")[2].removesuffix("."))
    texts = {each.text for documents, _ in contents(source(download=True)) for each in documents}
    assert texts == {"revision 777 1 < 2"}


def test_faults_are_retried_and_a_rate_limit_is_waited_out(hub, contents, expected, monkeypatch):
    monkeypatch.setattr("time.sleep", (pauses := []).append)
    hub.commit(files())
    hub.faults["api"], hub.faults[NAMES[1]] = [502, 429], [500, None, "cut", 429, 503]
    assert contents(source(download=True)) == expected
    assert not any(hub.faults.values()) and 200 <= max(pauses) <= 210


def test_a_hub_that_is_down_is_a_passing_fault(hub):
    hub.shutdown(), hub.server_close()
    with pytest.raises(TransientError, match=r"Could not list .*natural_questions"):
        source(download=True).load()


def test_the_token_goes_to_the_hub_alone(hub, contents, expected, monkeypatch):
    hub.commit(files())
    hub.token = "hf_secret"
    with pytest.raises(UserError, match=r"(?s)401.*HF_TOKEN"):
        source(download=True).load()
    monkeypatch.setenv("HF_TOKEN", hub.token)
    assert contents(source(download=True)) == expected


def test_offline_mode_is_not_a_passing_fault(hub, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match="HF_HUB_OFFLINE"):
        source(download=True).load()
    assert not hub.api_requests


def test_a_server_that_ignores_ranges_is_refused(hub):
    hub.commit(files())
    hub.has_ranges = False
    with pytest.raises(UserError, match="did not send the range"):
        source(download=True).load()


@pytest.mark.parametrize("name", NAMES)
def test_an_incomplete_copy_on_the_hub_is_refused_and_not_remembered(hub, contents, expected, name):
    hub.commit({path: content for path, content in files().items() if path != name})
    with pytest.raises(UserError, match="does not have a whole set"):
        source(download=True).load()
    hub.commit(files())
    assert contents(source(download=True)) == expected


def table(**columns):
    parquet.write_table(pa.table(columns), content := io.BytesIO())
    return content.getvalue()


def with_tokens(*tokens):
    return parquet_file([original(*DEV[0]) | {"document_tokens": [{"token": t} for t in tokens]}])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table(id=["1"], question=["open?"]), "has no column question.text"),
        (with_tokens("a", None), "row 1: a token of its document is null"),
        (with_tokens("a")[:-9], "Parquet magic bytes not found"),
        (b"", "size is 0 bytes"),
    ],
    ids=["another data set", "null", "cut", "empty"],
)
def test_a_bad_shard_is_named(hub, content, message):
    hub.commit(files() | {NAMES[2]: content})
    with pytest.raises(UserError, match=f"validation-00000-of-00001.parquet.*{message}"):
        source(download=True).load()


def test_a_download_by_the_first_release_is_still_used(hub, contents, expected, cache):
    """This is the name under which it kept the 55 files of the publisher's bucket."""
    (entry,) = (path.parent for path in cache.glob("*/documents.jsonl"))
    entry.rename(cache / "NaturalQuestions-c9dbc4cf23c71031")
    assert contents(source()) == contents(source(download=True)) == expected
    assert not hub.api_requests

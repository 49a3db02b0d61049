"""Filtering a search by metadata."""

import datetime
import json
import re

import numpy as np
import pytest

from lljax import Index
from lljax.cli import main
from lljax.errors import UserError

USERS = {
    **{"mixed": "aB3x", "swapped": "Ab3X", "padded": " aB3x", "joined": "\u00e9"},
    **{"apart": "e\u0301", "sharp": "straße", "double": "strasse", "seven": 7, "text": "7"},
    **{"float": 7.0, "bond": "007", "one": 1, "true": True, "cell": "TRUE", "null": None},
    **{"none": "None", "young": "<5", "object": {"a": 1}, "day": datetime.date(2024, 3, 1)},
}


@pytest.fixture(scope="module")
def users(tiny_encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("users")
    rows = [{"id": id_, "text": "tea", "user": user} for id_, user in USERS.items()]
    Index.build(
        [*rows, {"id": "capital", "text": "tea", "User": "aB3x"}], folder, model=tiny_encoder
    )
    (table := tmp_path_factory.mktemp("table") / "rows.csv").write_text(
        "id,text,year\nold,tea,2019\nnew,tea,2024\nblank,tea,\n"
    )
    Index(folder).add(table)
    return folder


def found(folder, where):
    return {hit.id for hit in Index(folder).search("tea", 50, "bm25", where=where)}


@pytest.mark.parametrize(
    ("user", "ids"),
    [
        ("aB3x", "mixed"),
        ("ab3x", ""),
        (" aB3x", "padded"),
        ("\u00e9", "joined"),
        ("straße", "sharp"),
        (7, "seven text float"),
        ("007", "bond"),
        (1, "one"),
        (True, "true cell"),
        (None, "null"),
        ("None", "none"),
        ("<5", "young"),
        ([], ""),
        (["Ab3X", "007"], "swapped bond"),
        (np.array(["Ab3X", "007"]), "swapped bond"),
        (frozenset([np.int64(1)]), "one"),
        (datetime.date(2024, 3, 1), "day"),
    ],
    ids=ascii,
)
def test_a_programs_filter_is_exact(users, user, ids):
    assert found(users, {"user": user}) == set(ids.split())


def test_a_programs_keys_are_exact_and_a_number_finds_a_tables_cell(users):
    assert found(users, {"User": "aB3x"}) == {"capital"}
    assert found(users, {"year": 2024}) == found(users, {"year": 2024.0}) == {"new"}
    with pytest.raises(UserError, match=r"key 'Year'\. Filter by one of: year"):
        found(users, {"Year": 2024})


@pytest.mark.parametrize(
    "where",
    [
        *({"year": each} for each in ({"$gt": 2020}, [{"gte": 2020}], {}, [[2019, 2024]])),
        *({"year": each} for each in (range(2020, 2030), re.compile("20"), callable, np.nan)),
        *({"year": each} for each in (">2020", ">= 2020", "!=2019", "2020..2024", "2019,2024")),
        *({key: 2020} for key in ("year>", "year__gt", "user.a")),
        {"$or": [{"year": 2019}, {"year": 2024}]},
        {"user": {"a": 1}},
    ],
    ids=repr,
)
def test_an_operator_is_refused(users, where):
    with pytest.raises(UserError, match="Ranges, operators and nested objects are not supported"):
        found(users, where)


@pytest.mark.parametrize("where", [{"year": None}, {"year": ""}, "", []], ids=repr)
def test_a_filter_that_lacks_its_value_is_refused(users, where):
    with pytest.raises(UserError, match=r"has no value|dict"):
        found(users, where)


def test_an_empty_index_refuses_an_operator_too(tmp_path, tiny_encoder):
    Index.build([], tmp_path, model=tiny_encoder)
    with pytest.raises(UserError, match="not supported"):
        found(tmp_path, {"year": {"$gt": 2020}})


@pytest.mark.parametrize(
    "typed", ["year>2020", "year>=2020", "year=>2020", "year==2024", 'year={"$gt": 2020}']
)
def test_a_typed_operator_is_refused(users, capsys, typed):
    with pytest.raises(SystemExit, match="2"):
        main(["index", "search", str(users), "tea", "--ranking=bm25", "--where", typed])
    assert "operators and nested objects are not supported" in capsys.readouterr().err


def test_the_shell_ignores_letter_case(users, capsys):
    main(["index", "search", str(users), "tea", "--ranking=bm25", "--where=USER=ab3x", "--json"])
    ids = {hit["id"] for hit in json.loads(capsys.readouterr().out)}
    assert ids == {"mixed", "swapped", "padded", "capital"}

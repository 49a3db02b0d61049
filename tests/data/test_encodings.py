"""Text in any encoding is read rightly, or refused with the cause."""

import json
import os

import pytest
from etils import epath

from lljax.data import formats
from lljax.data.documents import own_documents
from lljax.errors import UserError

TEXTS = {
    "cp1251": ("Windows-1251", "Библиотека закрыта по понедельникам"),
    "cp1250": ("Windows-1250", "Książki można wypożyczyć w środę"),
    "gbk": ("GB18030", "图书馆周一闭馆"),
    "shift_jis": ("CP932", "図書館は月曜日が休みです"),
    "cp949": ("CP949", "도서관은 월요일에 쉽니다"),
    "cp1253": ("Windows-1253", "Η βιβλιοθήκη είναι κλειστή"),
}


def saved(folder, data, name="a.txt"):
    (path := epath.Path(folder / name)).write_bytes(data)
    return path


def text_of(path):
    return "".join(formats.read_lines(path))


@pytest.mark.parametrize("english_rows", [0, 10_000])
@pytest.mark.parametrize("encoding", TEXTS)
def test_a_table_in_a_code_page_is_read_and_named_once(tmp_path, caplog, encoding, english_rows):
    name, text = TEXTS[encoding]
    rows = [*(f"{n}\tThe library is open today" for n in range(english_rows)), f"last\t{text}"]
    path = saved(tmp_path, "\r\n".join(["id\ttext", *rows]).encode(encoding))
    assert own_documents.read_documents(path).documents[-1].text == text
    (message,) = caplog.messages
    assert f"{path} is not Unicode, so it was read as {name}." in message


@pytest.mark.parametrize("encoding", TEXTS)
def test_a_code_page_is_found_late_in_one_long_line(tmp_path, encoding):
    records = [{"text": "The library is open today"}] * 2000 + [{"text": TEXTS[encoding][1]}]
    path = saved(tmp_path, json.dumps(records, ensure_ascii=False).encode(encoding), "a.json")
    assert [record.fields for record in formats.read_json_lines(path)] == records


def test_a_note_in_a_code_page(tmp_path):
    saved(tmp_path, TEXTS["cp1251"][1].encode("cp1251"), "a.md")
    assert own_documents.read_documents(tmp_path).documents[0].text == TEXTS["cp1251"][1]


@pytest.mark.parametrize(
    "text", ["naïve café", "Größe", "It\u2019s fine", "Niño", "déjà vu", "½ cup", "20°C", "€5"]
)
def test_a_short_file_in_windows_1252(tmp_path, text):
    text = f"id,text\r\n1,{text}\r\n"
    assert text_of(saved(tmp_path, text.encode("cp1252"))) == text


def test_windows_1252_wins_only_a_near_tie(tmp_path):
    text = "Kargom nerede kald\u0131?\nİki kez ücret al\u0131nd\u0131\nŞifremi unuttum\n"
    text += "Teşekkür ederim, sağ olun"
    assert text_of(saved(tmp_path, text.encode("cp1254"))) == text


@pytest.mark.parametrize(
    "text", ["é", "ok 😀", "\x1b[0mok", "a\nb\0\n", "~{<:Ky~}", "%PDF-1 is a mark", "a \ufffd b"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_unicode_is_taken_for_nothing_else(tmp_path, caplog, text, encoding):
    path = saved(tmp_path, text.encode(encoding))
    assert text_of(path) == formats.decode(path.read_bytes(), path) == text
    assert not caplog.messages


@pytest.mark.parametrize("start", ["\ufeffTea\n", "Café\n", "東京 and Москва\r\n", "Zoë\r"])
@pytest.mark.parametrize("end", [b"", b"s tea\n"])
def test_a_stray_byte_in_utf8_is_named(tmp_path, start, end):
    with pytest.raises(UserError, match=r"a\.txt, line 2: the byte 0x92 is not UTF-8"):
        text_of(saved(tmp_path, start.encode() + b"Al\x92" + end))


def test_a_stray_byte_does_not_garble_the_ids_of_a_json_list(tmp_path):
    data = '[{"id": "Zoë", "text": "Tea"}, {"id": "東京", "text": "Al?s"}]'.encode()
    with pytest.raises(UserError, match="line 1: the byte 0x92 is not UTF-8"):
        own_documents.read_documents(saved(tmp_path, data.replace(b"?", b"\x92"), "a.json"))


@pytest.mark.parametrize("chunk_bytes", range(1, 8))
def test_the_part_that_is_examined_may_end_within_a_character(tmp_path, monkeypatch, chunk_bytes):
    monkeypatch.setattr(formats.lines, "_CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(formats.encodings, "_WINDOW_BYTES", 16)
    text = "plain\n" * 3 + "😀😀\n" * 5
    assert text_of(saved(tmp_path, text.encode())) == text
    with pytest.raises(UserError, match="line 9: the byte 0xFF is not UTF-8"):
        text_of(saved(tmp_path, text.encode() + b"\xff"))


def test_a_pipe_in_a_code_page():
    reading, writing = os.pipe()
    os.write(writing, TEXTS["cp1251"][1].encode("cp1251"))
    os.close(writing)
    assert text_of(epath.Path(f"/dev/fd/{reading}")) == TEXTS["cp1251"][1]
    os.close(reading)

"""Pages and notes, and the limits on what a file may cost."""

import base64
import codecs
import gzip
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from lljax.data.documents.notes import read_file
from lljax.data.documents.own_documents import read_documents
from lljax.errors import UserError


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("<p>10<sup>6</sup> cells, H<sub>2</sub>O, the 1<sup>st</sup>", "10^6 cells, H2O, the 1st"),
        ("<h1>10<span style='vertical-align: super'>6</span></h1>", "10^6"),
        (
            "2<sup>1</sup>&frasl;<sub>2</sub> cups<p><sub>Small print</sub>",
            "2 1/2 cups\n\nSmall print",
        ),
        (
            "<math><semantics><mfrac><mn>1</mn><msup><mi>x</mi><mn>2</mn></msup></mfrac>"
            "<annotation>TeX</annotation></semantics></math>"
            "<span class=katex-html aria-hidden=true>1x2</span>",
            "1/(x^2)",
        ),
        (
            "<table><tr><td rowspan=2>Deposit<td>500<td><tr><td>&nbsp;<td>500"
            "<tr><td colspan=2>Total<td rowspan=2>0<tr><td>Net</table>",
            "Deposit | 500\n\nDeposit | | 500\n\nTotal | | 0\n\nNet | | 0",
        ),
        (
            "<div aria-hidden=true><p>Skim the duckweed.</div><div role=dialog>Cookies?</div>"
            "<i class=material-icons aria-hidden=true>home</i><b aria-hidden=true>»</b>",
            "Skim the duckweed.\n\nCookies?",
        ),
        (
            "<div class='page modal-open' aria-hidden=true>Pond</div>"
            "<div class=has-dialog aria-hidden=true>Weed</div>"
            "<div class='modal fade' aria-hidden=true>Sign up</div>",
            "Pond\n\nWeed",
        ),
        ("<p hidden=until-found>Folded<p>A &#xFB01;ne day", "Folded\n\nA fine day"),
        (
            "Damage: <input value=skylight><input type=password value=no><input type=hidden "
            "value=no>in <select><option>Attic<option selected>Cellar</select>",
            "Damage: skylight in Cellar",
        ),
    ],
    ids=range(9),
)
def test_a_page_reads_as_it_is_shown(read, page, text):
    assert read("a.html", page).text == text


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("<meta charset=gb2312>图书馆 王堃".encode("gbk"), "图书馆 王堃"),
        ("<meta charset=shift_jis>①緑茶".encode("cp932"), "①緑茶"),
        ("<meta charset=ks_c_5601-1987>똠방".encode("cp949"), "똠방"),
        ("<meta charset=iso-8859-9>“Çağ”".encode("cp1254"), "“Çağ”"),
        (b"<meta charset=latin1>\x93Zo\xeb\x94\x81", "“Zoë”"),
        (codecs.BOM_UTF8 + "<meta charset=gb2312>Zoë".encode() + b"\xff", "Zoë\ufffd"),
        ("<!-- <meta charset=koi8-r> --><meta charset=cp1251>Чай".encode("cp1251"), "Чай"),
    ],
    ids=range(7),
)
def test_a_declared_charset_means_what_it_does_to_a_browser(read, page, text):
    assert read("a.html", page).text == text


def test_a_stray_byte_spoils_only_itself(read, caplog):
    assert read("a.html", "<meta charset=utf-8>Zoë ".encode() + b"\x92s").text == "Zoë \ufffds"
    assert "a.html has bytes that are not utf-8" in caplog.text


@pytest.mark.parametrize("name", ["a.md", "a.rst", "a.html"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Библиотека закрыта по выходным, позвоните завтра.", "windows-1251"),
        ("Knihovna je o víkendu zavřená, přijďte prosím v pondělí.", "windows-1250"),
        ("图书馆周末关闭，请在星期一再来借书。", "gbk"),
        ("図書館は週末に閉まります。月曜日に来てください。", "shift_jis"),
    ],
    ids=range(4),
)
def test_a_code_page_is_found_and_named(read, caplog, name, text, encoding):
    assert read(name, text.encode(encoding)).text == text
    assert f"{name} is not Unicode" in caplog.text


@pytest.mark.parametrize("size", [5000, 800_000])
def test_a_pasted_picture_is_left_out_and_the_lines_keep_their_numbers(read, size):
    picture = random.Random(0).randbytes(size)
    flat, wrapped = base64.b64encode(picture).decode(), base64.encodebytes(picture).decode()
    note = (
        f"Before ![Plan](data:image/png;base64,{flat}) after\n"
        f'<img src="data:image/jpeg;base64,\n{wrapped}">\n'
        f"![](data:image/svg+xml;utf8,{'%3Cg%20transform=scale(2)/%3E' * 9})\n\n"
        f"[1]: data:image/gif;base64,{flat}\nProse\n\n# Next\nSee data:text/plain,hi"
    )
    found = read("a.md", note)
    assert found.text.split() == [
        *("Before", "![Plan](data:image/png)", "after", "<img", 'src="data:image/jpeg', '">'),
        *("![](data:image/svg+xml)", "[1]:", "data:image/gif", "Prose", "#", "Next"),
        *("See", "data:text/plain,hi"),
    ]
    ((offset, _, _),) = found.layout.headings
    line = found.layout.first_line + found.text.count("\n", 0, offset)
    assert line == note.split("\n").index("# Next") + 1


@pytest.mark.parametrize(("kind", "more"), [("", ""), ("image/png", ";name=my%20plan.png")])
def test_a_pasted_picture_may_have_a_name_or_no_type(read, kind, more):
    note = f"![Plan](data:{kind}{more};base64,{'Ab+/' * 100}) after"
    assert read("a.md", note).text == f"![Plan](data:{kind}) after"


LAUGHS = "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("note", "cause"),
    [
        (f"---\na: {'[' * 40}{']' * 40}\n---", "nested more than 32 deep"),
        (f"+++\n{'a.' * 40}a = 1\n+++", "nested more than 32 deep"),
        ('---\ntitle: "Tea \\ud83d"\n---', "half of a surrogate pair"),
        (f"---\na: &a {'x' * 20_000}\nb: [{'*a, ' * 3500}]\n---", "aliases"),
        (f"---\na: &a {'x' * 900}\nb: [{'{*a : 1}, ' * 900}]\n---", "aliases"),
        (f"---\nk0: &k0 x\n{LAUGHS}---", "aliases"),
        (f"---\ntitle: {'x' * 600_000}\n---", "1,000,000 characters"),
    ],
    ids=range(7),
)
def test_front_matter_that_no_index_could_hold_is_named(tmp_path, note, cause):
    (tmp_path / "a.md").write_text(f"{note}\nTea")
    (tmp_path / "b.md").write_text("Coffee")
    found = read_documents(tmp_path)
    assert [each.id for each in found.documents] == ["b.md"]
    assert "a.md" in found.unreadable["a.md"] and cause in found.unreadable["a.md"]


def test_an_emoji_in_two_escapes_and_an_ordinary_alias(read):
    found = read("a.md", '---\ntitle: "\\ud83c\\udf75"\na: &a [x, "\\ud83c"]\nb: *a\n---\nTea')
    assert (found.title, found.metadata) == ("🍵", {"a": ["x", "?"], "b": ["x", "?"]})


@pytest.mark.parametrize("name", ["a.txt", "a.rst.gz"])
def test_a_huge_log_in_utf_16_is_not_read_to_its_end(tmp_path, name):
    if name.endswith(".gz"):
        (tmp_path / name).write_bytes(gzip.compress(("log\n" * 2**17).encode("utf-16")) * 200)
    else:
        with open(tmp_path / name, "wb") as file:
            file.write("log\n".encode("utf-16"))
            file.truncate(200 << 20)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=f"{name} holds more than 64 MiB"):
            read_file(tmp_path / name, name)
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "unit", "times", "cause"),
    [("a.html", "<p>", 500_001, "500,000 tags"), ("a.rst", "- ", 900, "nested too deeply")],
)
def test_too_much_markup_is_refused(read, name, unit, times, cause):
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        read(name, unit * times + "Tea")


def test_threads_get_their_own_documents_and_the_workers_warnings(read, caplog):
    texts = [f"{number} " + "Библиотека закрыта по выходным." * 600 for number in range(6)]
    with ThreadPoolExecutor(3) as threads:
        found = threads.map(lambda text: read(f"{text[0]}.txt", text.encode("cp1251")), texts)
        assert [each.text for each in found] == texts
    assert caplog.text.count("is not Unicode") == 6


def test_the_worker_is_stopped_at_its_limit_and_started_again(read, monkeypatch):
    from lljax.data.documents.readers import worker

    monkeypatch.setattr(
        "lljax.data.documents.readers._limits", lambda *_: worker.Limits(0.01, 1024)
    )
    with pytest.raises(UserError, match=r"a\.md: it takes more than 0 seconds"):
        read("a.md", "- a\n" * 200_000)
    monkeypatch.undo()
    assert read("a.md", "Tea " * 9000).text.startswith("Tea")


def test_an_interrupted_answer_is_not_taken_for_the_next_files(read, monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("pickle.load", interrupted)
        read("a.md", "Tea " * 9000)
    assert read("b.md", "Coffee " * 9000).text.startswith("Coffee")

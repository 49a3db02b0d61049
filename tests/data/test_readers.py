import gzip
import io
import json
import zipfile
from dataclasses import asdict

import docx
import pypdf
import pytest
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from lljax.data import Layout
from lljax.errors import UserError


def lines_of_headings(document):
    layout = document.layout
    return [
        (layout.first_line + document.text.count("\n", layout.body, offset), level, text)
        for offset, level, text in layout.headings
    ]


def opening_of_headings(document):
    """The line of the text that each points to, with its level."""
    return [(document.text[at:].split("\n")[0], level) for at, level, _ in document.layout.headings]


MARKDOWN = """

---
tags: [a]
# A remark
---

# The *green* [tea](x.md)
One\u2028line
```sh
# Not a heading
```
> # Nor a quoted one

`steep()` &amp; wait
---
"""


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_markdown_has_the_files_line_numbers(read, end):
    found = read("a.md", MARKDOWN.replace("\n", end))
    assert lines_of_headings(found) == [(8, 1, "The green tea"), (15, 2, "steep() & wait")]
    assert found.text == MARKDOWN.strip() and found.text[found.layout.body :].startswith("# The")
    assert (found.title, found.metadata) == ("The green tea", {"tags": ["a"]})
    assert Layout(**json.loads(json.dumps(asdict(found.layout)))) == found.layout


def test_plain_text_has_headings_only_if_it_opens_with_one(read):
    assert read("a.txt", "\nRun:\n\n# apt install tea").layout == Layout(first_line=2)
    assert lines_of_headings(read("a.txt", "Tea\n===\n## Hot")) == [(1, 1, "Tea"), (3, 2, "Hot")]


@pytest.mark.parametrize(
    ("matter", "metadata"),
    [
        (
            "---\ntitle: Tea\ndate: 2024-03-01\nat: 2024-03-01 09:30:00\ntags:\n- a\n- 2\n"
            "draft: false\nprice: 1.5\nby: {name: Zoë}\nempty:\n---",
            {"date": "2024-03-01", "at": "2024-03-01T09:30:00", "tags": ["a", 2]}
            | {"draft": False, "price": 1.5, "by": {"name": "Zoë"}},
        ),
        (
            "---\nv: 1.10\nid: 007\nland: NO\nat: 12:30\nday: 2024-02-30\nn: '1'\n2: b\n...",
            {"v": "1.10", "id": "007", "land": "NO", "at": "12:30", "day": "2024-02-30"}
            | {"n": "1", "2": "b"},
        ),
        (
            "---\nabout: Tea: green\ntags:\n  - a\nurl: {{ site }}\n---",
            {"about": "Tea: green", "tags": ["a"], "url": "{{ site }}"},
        ),
        ('+++\ndate = 2024-03-01\ntags = ["a"]\n+++', {"date": "2024-03-01", "tags": ["a"]}),
        ("---\na: &a [*a]\n---", {"a": "&a [*a]"}),
        ("---\n\nA rule, then prose.\nNote: this\n\n---", {}),
    ],
)
def test_front_matter_is_metadata(read, matter, metadata):
    found = read("a.md", f"{matter}\nSteep.")
    assert json.dumps(found.metadata) == json.dumps(metadata)
    assert found.text[found.layout.body :] == ("Steep." if metadata else f"{matter}\nSteep.")


def test_front_matter_alone_is_the_body(read):
    assert read("a.md", "---\nabout: tea\n---\n").layout == Layout(first_line=1)


RST = """
.. _label:

=======
  Tea
=======
:Author: Zoë
:date: 2024-03-01

Using :func:`~steep` *well*
---------------------------
Text\u2028on::

    Not a heading
    -------------

.. unknown:: directive

Short
~~~~~
Again
~~~~~
"""


def test_restructured_text(read, capsys):
    found = read("a.rst", RST + "long " * 3000 + "\n\nLast\n----\n")
    assert lines_of_headings(found) == [
        (4, 1, "Tea"),
        (10, 2, "Using steep well"),
        (19, 3, "Short"),
        (21, 3, "Again"),
        (25, 2, "Last"),
    ]
    assert (found.title, found.metadata) == ("Tea", {"Author": "Zoë", "date": "2024-03-01"})
    assert found.text.startswith(RST.strip()) and not capsys.readouterr().err


def test_restructured_text_reads_no_other_file(read, tmp_path):
    read("other.rst", "Other\n=====\n")
    assert not read("a.rst", f".. include:: {tmp_path / 'other.rst'}\n").layout.headings


PAGE = """<!DOCTYPE html><title> Tea &amp;
cake</title><style>p {color: red}</style><body class="has-sidebar">
<header><a href="/">Shop</a></header><nav>Home</nav><div role="navigation">Up</div>
<div class="side-menu"><a href="a">Prices</a> | <a href="b">Hours</a></div>
<h1>Green <i>tea</i><a href="#top">¶</a></h1><script>let p = "<p>no</p>"</script>
Steep <b>brief</b>ly,<!-- no -->
   then&nbsp;po&shy;ur.<br> Drink.<p hidden>No</p><svg><title>Icon</title></svg>
<section id="menu"><h2>Our menu</h2><ul><li>Sencha<li><a href="m">Matcha</a></ul></section>
<table><tr><th>Kind<th>Heat<tr><td><p>Sencha</p><p>fine</p><td>70</table>
<pre>if hot:\r\n    wait()<button>Copy</button></pre>
<table><tr><td><h3>Laid out</h3><td>Beside</table>
<footer>Imprint</footer></body></html><p>Afterword"""


def test_html(read):
    found = read("a.html", PAGE)
    assert found.text.split("\n\n") == [
        *("Green tea", "Steep briefly, then pour.\nDrink.", "Our menu", "Sencha", "Matcha"),
        *("Kind | Heat", "Sencha fine | 70", "if hot:\n    wait()", "Laid out", "Beside"),
        "Afterword",
    ]
    assert opening_of_headings(found) == [("Green tea", 1), ("Our menu", 2), ("Laid out", 3)]
    assert (found.title, found.layout.first_line) == ("Tea & cake", None)


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("<div>Cookies</div><main><h1>Tea</h1>Hot</main>Legal", "Tea\n\nHot"),
        ("<header><h1>Tea</h1></header><main>Hot</main>", "Tea\n\nHot"),
        ("<article><header>By Zoë</header>Hot</article>", "By Zoë\n\nHot"),
        ("<font>" * 400 + "Deep", "Deep"),
        ("<html hidden><body style='display: none'>Shown by a script", "Shown by a script"),
        ("<script>draw()</script>", None),
        (" <!-- -->", None),
    ],
    ids=range(7),
)
def test_what_is_a_pages_own_text(read, page, text):
    assert getattr(read("a.htm", page), "text", None) == text


@pytest.mark.parametrize(
    ("head", "text", "encoding"),
    [
        ("", "“Zoë” 5 €", "utf-8"),
        ("", "“Zoë” 5 €", "windows-1252"),
        ('<meta charset="utf-8">', "“Zoë” 5 €", "utf-16"),
        ('<meta charset="ISO-8859-1">', "“Zoë” 5 €", "windows-1252"),
        ('<meta charset="windows-1251">', "Чай", "windows-1251"),
        ('<?xml version="1.0" encoding="Shift_JIS"?>', "緑茶", "shift_jis"),
    ],
)
def test_a_pages_encoding(read, head, text, encoding):
    assert read("a.html.gz", gzip.compress(f"{head}<p>{text}".encode(encoding))).text == text


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def test_word(read):
    document = docx.Document()
    document.add_heading("Tea", 0)
    document.add_paragraph("Kinds\t1", document.styles.add_style("toc 1", 1))
    document.add_heading("Kinds", 1)
    document.add_paragraph("Green\tand\nblack").paragraph_format.tab_stops.add_tab_stop(9)
    table = document.add_table(2, 2)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "Heat"
    table.cell(1, 0).text = "Sencha"
    table.cell(1, 1).add_table(1, 1).cell(0, 0).text = "70"
    own = document.styles.add_style("Mine", 1)
    own.base_style = document.styles["Heading 2"]
    document.add_paragraph("Brewing", own)
    box = f"<w:txbxContent><w:p>{run('Boxed')}</w:p></w:txbxContent>"
    control = f"""<w:sdt {nsdecls("w")} xmlns:mc="urn:compatibility"><w:sdtContent><w:p>
        {run("Steep ")}<w:del><w:r><w:delText>ten</w:delText><w:tab/></w:r></w:del>
        <w:moveFrom>{run("moved")}</w:moveFrom><w:ins>{run("two ")}</w:ins>
        <w:hyperlink>{run("minutes")}</w:hyperlink>
        <w:r><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></w:r>
        </w:p></w:sdtContent></w:sdt>"""
    document.element.body.append(parse_xml(control))
    note = f"<w:footnote><w:p>{run('Or three')}</w:p></w:footnote>"
    notes = f"<w:footnotes {nsdecls('w')}>{note}</w:footnotes>".encode()
    part = Part(PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, notes)
    document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    found = read("a.docx", saved(document.save))
    assert found.text.split("\n\n") == [
        *("Tea", "Kinds", "Green\tand\nblack", "Heat", "Sencha | 70", "Brewing"),
        *("Steep two minutes", "Boxed", "Or three"),
    ]
    assert opening_of_headings(found) == [("Tea", 1), ("Kinds", 1), ("Brewing", 2)]
    assert found.title == "Tea"


def test_a_word_document_with_no_title_paragraph(read):
    document = docx.Document()
    assert read("a.docx", saved(document.save)) is None
    document.add_paragraph("Steep.")
    assert read("a.docx", saved(document.save)).title == "a"
    document.core_properties.title = "Tea"
    assert read("a.docx", saved(document.save)).title == "Tea"


def pdf(*pages, turned=False):
    """A page is a list of lines, each with its indent and its distance from the one above."""

    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer = pypdf.PdfWriter()
    font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for lines in pages:
        page, stream, y = writer.add_blank_page(800, 800), StreamObject(), 700
        page[NameObject("/Resources")] = named(Font=named(F=font))
        shown = [
            f"BT /F 10 Tf 1 0 0 1 {72 + indent} {(y := y - step)} Tm ({text}) Tj ET"
            for indent, step, text in lines
        ]
        stream.set_data("\n".join(["0 1 -1 0 800 0 cm"] * turned + shown).encode())
        page.replace_contents(stream)
        page.rotate(90 * turned)
    return writer


FIRST_PAGE = [
    (0, 0, "Steep the leaves in water that has cooled a lit-"),
    (0, 12, "tle. Brewing takes longer in the kettle named XJ-"),
    (0, 12, "900, which keeps its heat for an hour or more."),
    (15, 12, "An indent opens the next paragraph, which runs"),
    (0, 12, "on to a second line, and then to a full stop here."),
    (0, 24, "1.2 Brewing"),
    (0, 24, "Pour"),
]


@pytest.mark.parametrize("turned", [False, True])
def test_pdf(read, turned):
    writer = pdf(FIRST_PAGE, [], [(0, 0, "Drink")], [], turned=turned)
    parent = writer.add_outline_item(title="Brewing", page_number=0)
    writer.add_outline_item(title="Not printed", page_number=2, parent=parent)
    writer.add_metadata({"/Title": "Tea"})
    found = read("a.pdf", saved(writer.write))
    assert found.text.split("\n\n") == [
        "Steep the leaves in water that has cooled a little. Brewing takes longer in the kettle "
        "named XJ-900, which keeps its heat for an hour or more.",
        f"{FIRST_PAGE[3][2]}\n{FIRST_PAGE[4][2]}",
        *("1.2 Brewing", "Pour", "Drink"),
    ]
    last = found.text.index("Drink")
    assert (found.title, found.layout.pages) == ("Tea", (0, last, last, len(found.text)))
    assert opening_of_headings(found) == [("1.2 Brewing", 1), ("Drink", 2)]


def test_a_pdf_that_is_blank_or_only_locked_against_changes(read):
    assert read("a.pdf", saved(pdf([]).write)) is None
    writer = pdf([(0, 0, "Tea")])
    writer.add_metadata({"/Title": "Microsoft Word - draft3.docx"})
    writer.encrypt("", "owner")
    found = read("a.pdf", saved(writer.write))
    assert (found.title, found.text) == ("a", "Tea")


@pytest.mark.parametrize("title", ["about:blank", "https://example.org/a", "a.html", "Roses"])
def test_a_page_printed_with_no_title_is_named_after_its_file(read, title):
    (writer := pdf([(0, 0, "Prune.")])).add_metadata({"/Title": title})
    found = read("garden.pdf", saved(writer.write))
    assert found.title == ("Roses" if title == "Roses" else "garden")


def _encrypted_pdf():
    writer = pdf([(0, 0, "Tea")])
    writer.encrypt("secret")
    return saved(writer.write)


def _zip(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zip_:
        zip_.writestr("word/document.xml", content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.pdf", _encrypted_pdf, "encrypted"),
        ("a.pdf", lambda: saved(lambda file: Image.new("L", (9, 9)).save(file, "PDF")), "scan"),
        ("a.pdf", lambda: saved(pdf(FIRST_PAGE).write)[:300], "damaged"),
        ("a.docx", lambda: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "encrypted"),
        ("a.docx", lambda: saved(docx.Document().save)[:9000], "damaged"),
        ("a.docx", lambda: _zip("<a/>"), "damaged"),
        ("a.docx", lambda: _zip(bytes(65 << 20)), "more than 64 MiB"),
        ("a.html.gz", lambda: gzip.compress(bytes(65 << 20), 1), "more than 64 MiB"),
        ("a.html", lambda: "<p>Tea".encode("utf-16-le"), "no byte-order mark"),
        ("a.html", lambda: "<div>" * 3000 + "Lost", "damaged"),
        ("a.html", lambda: "tea " * 250_001, "more than 1,000,000 characters"),
        ("a.odt", lambda: "Tea", "should end in"),
    ],
)
def test_the_file_and_the_cause_are_named(read, name, make, cause):
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        read(name, make())

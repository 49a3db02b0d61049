import io
import zipfile

import pytest

from lljax.data.documents.notes import read_file
from lljax.errors import UserError

USUAL = "http://schemas.openxmlformats.org/{}/2006/{}"
STRICT = "http://purl.oclc.org/ooxml/{}/{}"
PACKAGE = "http://schemas.openxmlformats.org/package/2006"
MAIN = "application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"


def docx(body, *parts, form=USUAL):
    """A part is its kind, its name and its content: bytes, XML's children, or None if missing."""
    relations = form.format("officeDocument", "relationships")
    names = (
        f'xmlns:w="{form.format("wordprocessingml", "main")}" xmlns:r="{relations}" '
        f'xmlns:m="{form.format("officeDocument", "math")}" xmlns:a="urn:drawing"'
    )

    def links(*parts):
        each = (
            f'<Relationship Id="{n}" Type="{relations}/{k}" Target="{n}"/>' for k, n, _ in parts
        )
        return f'<Relationships xmlns="{PACKAGE}/relationships">{"".join(each)}</Relationships>'

    types = "".join(
        f'<Default Extension="{ending}" ContentType="application/octet-stream"/>'
        for ending in {"xml", "rels", *(name.rpartition(".")[2] for _, name, _ in parts)}
    )
    types += f'<Override PartName="/word/document.xml" ContentType="{MAIN}"/>'
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as zip_:
        write = zip_.writestr
        write("[Content_Types].xml", f'<Types xmlns="{PACKAGE}/content-types">{types}</Types>')
        write("_rels/.rels", links(("officeDocument", "word/document.xml", None)))
        write("word/_rels/document.xml.rels", links(*parts))
        write("word/document.xml", f"<w:document {names}><w:body>{body}</w:body></w:document>")
        for kind, name, content in parts:
            if isinstance(content, str):
                write(f"word/{name}", f"<w:{kind} {names}>{content}</w:{kind}>")
            elif content:
                write(f"word/{name}", content)
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def write_and_read(*arguments, **options):
        (tmp_path / "a.docx").write_bytes(docx(*arguments, **options))
        return read_file(tmp_path / "a.docx", "a.docx")

    return write_and_read


def run(text, settings=""):
    return f'<w:r><w:rPr>{settings}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(text):
    return f"<w:p>{run(text)}</w:p>"


def test_a_dead_link_does_no_harm(read):
    dead = ("image", "NULL", None), ("header", "gone.xml", None), ("hyperlink", "#top", None)
    assert read(paragraph("New glazing."), *dead).text == "New glazing."


def test_strict_open_xml(read):
    heading = f'<w:p><w:pPr><w:pStyle w:val="H"/></w:pPr>{run("Canteen")}</w:p>'
    styles = '<w:style w:styleId="H"><w:name w:val="heading 2"/></w:style>'
    found = read(heading + paragraph("It closes."), ("styles", "styles.xml", styles), form=STRICT)
    assert (found.text, found.layout.headings) == ("Canteen\n\nIt closes.", ((0, 2, "Canteen"),))


def test_margins_comments_and_diagrams_follow_the_body(read):
    found = read(
        paragraph("We start on Monday."),
        ("header", "header1.xml", paragraph("Quillfeather Roofing")),
        ("header", "header2.xml", paragraph("Quillfeather Roofing")),
        ("footer", "footer1.xml", paragraph("- 2 -") + paragraph("01632 960123")),
        ("comments", "comments.xml", f"<w:comment>{paragraph('Or Tuesday?')}</w:comment>"),
        ("diagramData", "data.xml", "<w:t><a:p><a:r><a:t>Scaffold</a:t></a:r></a:p></w:t>"),
    )
    assert found.text.split("\n\n") == [
        *("We start on Monday.", "Scaffold", "Or Tuesday?"),
        *("Quillfeather Roofing", "01632 960123"),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.mht",
            b'MIME-Version: 1.0\nContent-Type: multipart/related; boundary="b"\n\n--b\n'
            b"Content-Type: text/html; charset=latin1\n"
            b"Content-Transfer-Encoding: quoted-printable\n\n<p>Zo=EB's orch=\nard\n--b--",
        ),
        ("a.html", "<p>Zoë's <b>orchard".encode()),
        ("a.txt", "Zoë's orchard".encode("utf-16")),
        ("a.rtf", rb"{\rtf1\ansi{\fonttbl{\f0 Arial;}}Zo\'eb's {\b orchard}\par}"),
        ("a.docx", docx(paragraph("Zoë's orchard"))),
    ],
    ids=range(5),
)
def test_an_embedded_page_is_read_in_its_place(read, name, content):
    body = f'{paragraph("Before")}<w:altChunk r:id="{name}"/>{paragraph("After")}'
    assert read(body, ("aFChunk", name, content)).text == "Before\n\nZoë's orchard\n\nAfter"


def test_an_embedded_part_of_another_kind_is_named_as_unread(read, caplog):
    chunk, part = '<w:altChunk r:id="a.bin"/>', ("aFChunk", "a.bin", b"\1\2")
    with pytest.raises(UserError, match=r"a\.docx has an embedded part that cannot be read"):
        read(chunk, part)
    assert read(paragraph("Tea") + chunk, part).text == "Tea"
    assert "a.docx has an embedded part" in caplog.text


UP, DOWN = '<w:vertAlign w:val="superscript"/>', '<w:vertAlign w:val="subscript"/>'


def math(name, *parts, **named):
    """An element of an equation. Text that is not XML becomes a run."""
    inner = [*parts, *(math(key, value) for key, value in named.items())]
    runs = (each if each.startswith("<") else f"<m:r><m:t>{each}</m:t></m:r>" for each in inner)
    return f"<m:{name}>{''.join(runs)}</m:{name}>"


@pytest.mark.parametrize(
    ("runs", "text"),
    [
        ([run("10"), run("6", UP), run(" cells of CO"), run("2", DOWN)], "10^6 cells of CO2"),
        ([run("10"), run("-", UP), run("1", UP), run("2 ", UP), run("m")], "10^-12 m"),
        ([run("On the 2"), run("nd", UP), run(", 101"), run("2", DOWN)], "On the 2nd, 101_2"),
        ([run("10"), run("6", '<w:rStyle w:val="Up"/>'), run("cells")], "10^6 cells"),
        ([run("3"), run("1", UP), run("/"), run("2", DOWN), run(" cups")], "3 1/2 cups"),
        ([run("Add 3"), math("oMath", math("f", num="1", den="2"))], "Add 3 1/2"),
        ([math("f", num="a+b", den=math("sSup", e="2", sup="n+1"))], "(a+b)/(2^(n+1))"),
        ([math("rad", deg="", e="x+1"), math("d", e=math("sSub", e="x", sub="i"))], "√(x+1)(x_i)"),
        ([run("5 "), '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>', run("g")], "5 μg"),
        ([run("Shown"), run(" and hidden", "<w:vanish/>")], "Shown"),
        (["<w:r><w:ffData><w:checkBox><w:checked/></w:checkBox></w:ffData></w:r>"], "☒"),
    ],
    ids=range(11),
)
def test_a_line_reads_as_it_is_shown(read, runs, text):
    style = f'<w:style w:styleId="Up"><w:rPr>{UP}</w:rPr></w:style>'
    assert read(f"<w:p>{''.join(runs)}</w:p>", ("styles", "s.xml", style)).text == text


def test_each_value_stays_in_its_column(read):
    def cell(text, settings=""):
        return f"<w:tc><w:tcPr>{settings}</w:tcPr>{paragraph(text)}</w:tc>"

    rows = [
        [cell("Deposit", '<w:vMerge w:val="restart"/>'), cell("500"), cell("")],
        [cell("", "<w:vMerge/>"), cell(""), cell("500")],
        [cell("Total", '<w:gridSpan w:val="2"/>'), cell("0")],
        ['<w:trPr><w:gridBefore w:val="1"/></w:trPr>', cell("7")],
        [cell(""), cell("")],
    ]
    table = "".join(f"<w:tr>{''.join(row)}</w:tr>" for row in rows)
    found = read(f"<w:tbl>{table}</w:tbl>").text.split("\n\n")
    assert found == ["Deposit | 500", "Deposit | | 500", "Total | | 0", "| 7"]


@pytest.mark.parametrize(
    ("body", "times", "cause"),
    [
        ("<w:p/>", 1_000_000, "200,000 paragraphs"),
        ("<w:x/>", 3_000_000, "3,000,000 tags"),
        ('<w:altChunk r:id="a.bin"/>', 65, "64 MiB"),
    ],
)
def test_a_small_file_that_unpacks_to_much_is_refused(read, body, times, cause):
    with pytest.raises(UserError, match=rf"a\.docx .* more than {cause}"):
        read(body * times, ("aFChunk", "a.bin", b"\1" * 2**20))

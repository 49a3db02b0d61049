import zlib

import pytest

from lljax.data.documents.notes import read_file
from lljax.data.documents.own_documents import read_documents
from lljax.errors import UserError

# Helvetica, with codes for the glyphs that TeX draws apart and for a ligature.
FONT = (
    b"<</Subtype/Type1/BaseFont/Helvetica/Encoding<</BaseEncoding/WinAnsiEncoding"
    b"/Differences[1/dotlessi/caron/fi/tilde]>>>>"
)


def pdf(content, annotations=(), form=b"", packed=None):
    """One page. The annotations are the objects from 5 on."""
    stream = packed or zlib.compress(b"BT /F 10 Tf 12 TL 72 700 Td %b ET" % content)
    links = b" ".join(b"%d 0 R" % (5 + place) for place in range(len(annotations)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R%b>>" % form.replace(b"ALL", links),
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 4 0 R/Annots[%b]"
        b"/Resources<</Font<</F %b>>>>>>" % (links, FONT),
        b"<</Filter/FlateDecode/Length %d>>stream\n%b\nendstream" % (len(stream), stream),
        *(b"<</Type/Annot%b>>" % each for each in annotations),
    ]
    body = b"".join(b"%d 0 obj\n%b\nendobj\n" % each for each in enumerate(objects, 1))
    return b"%PDF-1.7\n" + body + b"trailer<</Root 1 0 R>>\n%%EOF"


@pytest.fixture
def text_of(tmp_path):
    def write_and_read(*arguments):
        (tmp_path / "a.pdf").write_bytes(pdf(*arguments))
        return read_file(tmp_path / "a.pdf", "a.pdf").text

    return write_and_read


def lines(text):
    return b" T* ".join(b"(%b) Tj" % line for line in text.encode("cp1252").split(b"\n"))


@pytest.mark.parametrize(
    "marked",  # A line ends at = in a compound, and at ~ within a word.
    [
        "An asbestos=free lining is a lit~tle dearer, but well=known for its long=term val~ue.",
        "The col~our of the built=in, state-of=the-art, Kubernetes=based sched~uler is with~out e"
        "qual.",
        "Photolith~ography of DNA=coated chips is OP~TIONAL for the XJ=900, and anti=Stokes.",
        "Ask Quillfeather. Quill~feather sells zorbo-flanges, and zorbo=flanges are good.",
        "Le porte=parole est dans une par~tie des bureaux et les visite.",
        "Der Haus~meister schließt heute wegen einer Störung den hinteren Ein~gang, DIN=gerecht.",
    ],
    ids=range(6),
)
def test_a_compound_keeps_its_hyphen_and_a_broken_word_loses_it(text_of, marked):
    printed = lines(marked.replace("=", "-\n").replace("~", "-\n"))
    assert text_of(printed) == marked.replace("=", "-").replace("~", "")


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (rb"[(Schr) -111 (\250) 444 (odinger)] TJ", "Schrödinger"),
        (
            rb"[(Mart) 27 (\264) 306 (\001n, Dvo) (\002) 333 (rak, \003ne)] TJ",
            "Martín, Dvořak, fine",
        ),
        (rb"[(Fran) -83 (\270) 416 (cois, Espa) -111 (\004) 444 (na)] TJ", "François, España"),
        (rb"[(the C) 527 (\270) -194 (elik case)] TJ", "the Çelik case"),
        # Over a capital, an accent is raised.
        (rb"(the) Tj 18.35 2.5 Td (\264) Tj -1.67 -2.5 Td (Ecole Normale) Tj", "the École Normale"),
        (
            rb"(by) Tj 15.1 2.5 Td (\264) Tj -1.76 -2.5 Td (Emile in the) Tj"
            rb" 57.6 2.5 Td (\250) Tj -2.2 -2.5 Td (Otztal) Tj -68.7 -12 Td (valley) Tj",
            "by Émile in the Ötztal\nvalley",
        ),
        # These stand beside their letters.
        (
            rb"[(don\264t run `ls` in ~/a, Jos) -111 (\264) 444 (e)] TJ",
            "don´t run `ls` in ~/a, José",
        ),
    ],
    ids=range(7),
)
def test_an_accent_joins_the_letter_that_it_is_drawn_over(text_of, content, text):
    assert text_of(content) == text


def test_an_exponent_is_not_a_digit_of_its_base(text_of):
    def raised(text):
        return b"/F 7 Tf 4 Ts (%b) Tj /F 10 Tf 0 Ts" % text

    content = b"(Seed 10) Tj %b ( cells in 250 ml, as Hooke) Tj %b ( says, at 10) Tj %b (.) Tj"
    found = text_of(content % tuple(map(raised, (b"6", b"12", b"-3"))))
    assert found == "Seed 10^6 cells in 250 ml, as Hooke^12 says, at 10^-3."


def field(line, entries):
    return b"/Subtype/Widget/Rect[200 %d 400 %d]%b" % (697 - 12 * line, 709 - 12 * line, entries)


FORM = b"/AcroForm<</Fields[ALL]>>"
BOX = b"/FT/Btn/AP<</N<</Yes 4 0 R/Off 4 0 R>>>>"


def test_a_filled_field_follows_its_label(text_of):
    fields = [
        field(1, b"/FT/Ch/Ff 131072/T(r)/Opt[[(1)(Attic)][(2)(Cellar)]]/V(2)"),
        field(0, b"/FT/Tx/T(d)/V<FEFF%b>" % "Zoë's skylight".encode("utf-16-be").hex().encode()),
        field(2, BOX + b"/T(Storm)/V/Yes/AS/Yes"),
        field(2, BOX + b"/T(Fire)/V/Off/AS/Off"),
        field(3, b"/FT/Tx/Ff 8192/T(p)/V(hunter2)"),
        field(3, b"/FT/Tx/F 2/T(h)/V(Hidden)"),
    ]
    found = text_of(lines("Damage:\nRoom:\nCause:\nPassword:"), fields, FORM)
    assert found.split() == [
        *("Damage:", "Zoë's", "skylight", "Room:", "Cellar"),
        *("Cause:", "☒", "Storm:", "Yes", "Password:"),
    ]


def test_comments_and_a_field_that_the_form_does_not_list(text_of):
    annotations = [
        b"/Subtype/Text/Rect[300 697 320 709]/Contents(Ask the roofer)",
        b"/Subtype/Popup/Rect[300 697 320 709]/Contents(Ask the roofer)",
        field(1, b"/FT/Tx/T(d)/V(Skylight)"),
        b"/Subtype/FreeText/Rect[72 100 300 120]/Contents(Paid)",
    ]
    found = text_of(lines("Claim\nDamage:\nEnd"), annotations)
    assert found == "Claim Ask the roofer\nDamage: Skylight\nEnd Paid"


def test_a_scan_with_typed_answers_gives_them_and_a_warning(text_of, caplog):
    assert text_of(b"ET 0 0 9 9 re f BT", [field(0, b"/FT/Tx/T(d)/V(Attic)")], FORM) == "Attic"
    assert "a.pdf has no text on its pages" in caplog.text


def test_a_form_that_only_adobe_shows_is_refused(text_of):
    with pytest.raises(UserError, match=r"a\.pdf is an XFA form"):
        text_of(lines("Please wait..."), [], b"/NeedsRendering true/AcroForm<</XFA 4 0 R>>")


def test_a_page_that_unpacks_to_200_megabytes_is_refused_and_the_rest_go_in(tmp_path):
    packer = zlib.compressobj()
    start = packer.compress(b"BT /F 10 Tf (Tea) Tj ET") + packer.flush(zlib.Z_FULL_FLUSH)
    megabyte = packer.compress(b" " * 2**20) + packer.flush(zlib.Z_FULL_FLUSH)
    (tmp_path / "a.pdf").write_bytes(pdf(b"", packed=start + megabyte * 200 + packer.flush()))
    (tmp_path / "b.pdf").write_bytes(pdf(lines("Coffee")))
    found = read_documents(tmp_path)
    assert [each.text for each in found.documents] == ["Coffee"]
    assert "a.pdf: it unpacks to more than the parser has memory for" in found.unreadable["a.pdf"]

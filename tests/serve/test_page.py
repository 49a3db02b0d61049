"""The page, in a real browser."""

import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from lljax import Classifier, Index


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def test_searching_and_teaching(page, serve, index, markup):
    server, status = serve(index), page.get_by_role("status")
    cards = page.get_by_label("Results").get_by_role("listitem")
    page.goto(server.address)
    expect(page.get_by_label("Query")).to_be_focused()
    page.keyboard.type(f"steep {markup[:4]}\n")
    expect(cards).to_have_count(3)
    expect(cards.filter(has_text="tea.md · lines")).to_have_count(1)
    expect(cards.first).not_to_contain_text("m.txt")
    other = cards.filter(has_text="<img src=x")  # The tiny encoder's passages are short.
    other.get_by_role("button", name="Open").press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text(markup)
    page.keyboard.press("Escape")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(status).to_contain_text("Taught: m.txt")
    expect(cards.first).to_contain_text("m.txt")
    assert len(Index(index).lessons()) == 1
    assert page.title() == "index" and page.locator("b, img[src=x]").count() == 0

    page.get_by_text("1 lesson").click()
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_text("0 lessons")).to_be_visible()
    enter(page, "Filter", " Year = 2024")
    expect(cards).to_have_count(1)
    expect(cards).to_contain_text("year=2024")
    enter(page, "Filter", "year=1")
    expect(status).to_have_text("No document matches. Check the filter's keys and values.")
    server.process.kill()
    server.process.wait()
    enter(page, "Filter", "")
    expect(status).to_contain_text("does not answer")


def test_an_empty_index_behind_a_token(page, serve_here, index):
    Index(index).remove(Index(index).ids)
    page.goto(serve_here(Index(index), "x" * 16).url)
    expect(status := page.get_by_role("status")).to_contain_text(re.compile("(its|server.s) token"))
    expect(status).not_to_contain_text("wrong")
    enter(page, "Token", "y" * 16)
    expect(status).to_contain_text("That token is wrong.")
    enter(page, "Token", "x" * 16)
    expect(status).to_contain_text("This index is empty")


def test_the_printed_address_opens_and_leaves_no_token_in_view(page, serve_here, index):
    server, other = serve_here(Index(index)), serve_here(Index(index), "x" * 16)
    page.goto(server.address)
    expect(page.get_by_text("3 documents")).to_be_visible()
    assert page.url == f"{server.url}/" and page.context.cookies() == []
    page.reload()
    expect(page.get_by_text("3 documents")).to_be_visible()
    (tab := page.context.new_page()).goto(server.url)
    expect(tab.get_by_text("3 documents")).to_be_visible()
    tab.goto(other.url)
    expect(tab.get_by_role("status")).to_have_text(re.compile("^Open the address"))
    tab.goto(other.address)  # As after a restart, only the fragment changes.
    expect(tab.get_by_text("3 documents")).to_be_visible()
    assert tab.url == f"{other.url}/"


def test_correcting_a_label(page, serve_here, classifier, markup):
    page.goto(serve_here(Classifier(classifier)).address)
    enter(page, "Text", "zzzz")
    expect(status := page.get_by_role("status")).to_have_text(f"Best label: {markup}")
    assert page.title() == "served" and page.locator("b, img[src=x]").count() == 0
    enter(page, "Text", "mmmm")
    enter(page, "The right label", "middle")
    expect(status).to_have_text("Learnt “mmmm” as middle, a new class.")
    right = page.get_by_role("listitem").filter(has_text="first").get_by_role("button")
    for _ in range(2):  # A label can be changed, and changed back, again and again.
        right.click()
        expect(status).to_have_text("Learnt “mmmm” as first.")
        assert Classifier(classifier).info()["classes"] == {markup: 1, "first": 2}
        enter(page, "The right label", "middle")
        expect(status).to_have_text("Learnt “mmmm” as middle, a new class.")
    enter(page, "Text", "aaaa")
    right.click()
    expect(status).to_have_text("Nothing changed: “aaaa” was already known as first.")


@pytest.mark.slow
def test_dropping_an_image(page, serve_here, tmp_path):
    images = [Image.new("RGB", (9, 9), colour) for colour in ("red", "blue")]
    Classifier(tmp_path / "colours").learn(images, ["red", "blue"])
    page.goto((server := serve_here(Classifier(tmp_path / "colours"))).address)
    images[1].save(file := tmp_path / "blue.png")
    expect(page.get_by_label("Drop an image")).to_be_focused()
    drop = """bytes => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "blue.png"));
        document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    page.evaluate(drop, [*file.read_bytes()])
    expect(page.get_by_role("status")).to_have_text("Best label: blue")
    save = server.hold("/learn")
    enter(page, "The right label", "navy")
    save.wait()
    images[0].save(other := tmp_path / "red.png")
    page.get_by_label("Drop an image").set_input_files(other)
    expect(page.get_by_role("status")).to_contain_text("Best label: red")
    page.get_by_label("The right label").fill("crim")
    save.release()
    expect(page.get_by_role("status")).to_contain_text("Learnt blue.png as navy")
    expect(page.locator("#saves .saved")).to_be_visible()
    expect(page.get_by_role("listitem").first).to_contain_text("red")
    expect(page.get_by_label("The right label")).to_have_value("crim")
    file.write_text("no image")
    page.get_by_label("Drop an image").set_input_files(file)
    expect(page.get_by_role("status")).to_contain_text("not one of JPEG")

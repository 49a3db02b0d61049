"""The page in a real browser, while the server holds a request back or fails it."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from lljax import Classifier, Index


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def opened(page, server, served):
    page.goto(server.address)
    status = page.get_by_role("status")
    rows = page.get_by_label("Results" if isinstance(served, Index) else "Labels", exact=True)
    rows = rows.get_by_role("listitem")

    def settle():
        """Waits until no change is on its way."""
        expect(status).not_to_contain_text("Saving")

    return SimpleNamespace(server=server, served=served, status=status, rows=rows, settle=settle)


@pytest.fixture
def labelling(page, serve_here, classifier):
    """With "aaab" classified."""
    shown = opened(page, serve_here(Classifier(classifier)), Classifier(classifier))
    enter(page, "Text", "aaab")
    expect(shown.rows.first).to_contain_text("%")
    shown.right = shown.rows.filter(has_text="first").get_by_role("button")
    return shown


@pytest.fixture
def searching(page, serve_here, index):
    """With the hits for "steep", in a window too low for them."""
    page.set_viewport_size({"width": 360, "height": 320})
    shown = opened(page, serve_here(Index(index)), Index(index))
    enter(page, "Query", "steep")
    expect(shown.rows).to_have_count(3)
    shown.teach = shown.rows.last.get_by_role("button", name="This answers it")
    shown.lessons = lambda: [(each.query, each.id) for each in shown.served.lessons()]
    return shown


def test_a_label_goes_to_the_text_in_the_box(page, labelling):
    save = labelling.server.hold("/learn")
    labelling.right.click()
    save.wait()
    page.keyboard.type("mmmm")
    save.release()
    labelling.settle()
    expect(labelling.rows).to_have_count(0)
    expect(labelling.status).to_have_text("Added “aaab” as first.")
    page.keyboard.press("Enter")
    enter(page, "Another label", "middle")
    labelling.settle()
    assert labelling.served.learn(["aaab", "mmmm"], ["first", "middle"]).known == 2


def test_the_next_texts_keys_and_label_outlast_a_save(page, labelling):
    save = labelling.server.hold("/learn")
    enter(page, "Another label", "0 comes first")
    save.wait()
    enter(page, "Text", "zzzz")
    (label := page.get_by_label("Another label")).fill("la")
    save.release()
    labelling.settle()
    expect(label).to_have_value("la")
    expect(labelling.rows).to_contain_text(["bold", "2first", "30 comes first", "None of these"])
    page.keyboard.type("st\n")
    expect(labelling.status).to_contain_text("Relabelled “zzzz” as last")


def test_late_results_are_not_offered_for_another_text(page, labelling):
    late = labelling.server.hold("/predict")
    enter(page, "Text", "zzzz")
    late.wait()
    page.get_by_label("Text", exact=True).fill("mmmm")
    with page.expect_request_finished(lambda request: request.url.endswith("/predict")):
        late.release()
    page.evaluate("fetch('page/page.css').then((response) => response.text())")  # It has its turn.
    assert labelling.rows.count() == 0 and page.get_by_label("Another label").is_hidden()


def test_labels_are_saved_in_the_order_given(page, labelling):
    save = labelling.server.hold("/learn")
    enter(page, "Another label", "wrong")
    save.wait()
    enter(page, "Text", "aaab")
    enter(page, "Another label", "mended")
    save.release()
    labelling.settle()
    assert labelling.served.info()["classes"].keys() & {"wrong", "mended"} == {"mended"}


def test_a_failed_label_is_reported_until_it_is_tried_again(page, labelling):
    save = labelling.server.hold("/learn")
    labelling.right.click()
    save.wait()
    enter(page, "Text", "mmmm")
    enter(page, "Another label", "middle")
    enter(page, "Text", "zzzz")
    save.release(503)
    labelling.settle()
    expect(labelling.status).to_contain_text("Not saved: “aaab” as first. It broke.")
    expect(labelling.status).to_contain_text("Added “mmmm” as middle")
    page.get_by_role("button", name="Try again").click()
    expect(labelling.status).to_have_text("Added “aaab” as first.")


def test_a_label_is_reported_as_learnt_though_the_next_request_fails(page, labelling):
    page.route("**/changes", lambda route: route.fulfill(status=500, json={"detail": "It broke."}))
    labelling.right.click()
    expect(labelling.status).to_contain_text("It broke.")
    expect(labelling.status).to_contain_text("Added “aaab” as first. That is saved")


def test_a_double_click_labels_one_item_of_a_list(page, labelling):
    enter(page, "Text", "aaac\naaad")
    click_twice(page, labelling.right, labelling.settle)
    assert labelling.server.paths.count("/learn") == 1


def test_a_text_of_spaces_is_refused(page, labelling):
    enter(page, "Text", " \u00a0 ")
    expect(labelling.status).to_contain_text("blank")
    expect(page.get_by_label("Another label")).to_be_hidden()
    assert labelling.server.post("/learn", {"texts": ["  "], "labels": ["a"]}).status_code == 400


def click_twice(page, button, between):
    """A double click, between whose clicks a quick server has time to answer."""
    button.hover()
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        between()


def test_a_double_click_undoes_one_lesson(page, searching):
    page.set_viewport_size({"width": 1000, "height": 700})
    searching.served.teach_many({"tea.md": ["a", "b", "c"]})
    page.reload()
    page.get_by_text("3 lessons").click()
    expect(searching.status).not_to_contain_text("Loading")
    click_twice(page, page.get_by_role("button", name="Undo").first, searching.settle)
    assert len(searching.lessons()) == 2
    page.set_viewport_size({"width": 360, "height": 700})


def test_a_double_click_teaches_one_document(page, searching):
    page.set_viewport_size({"width": 360, "height": 1200})
    second = searching.rows.nth(1).get_by_role("button", name="This answers it")
    click_twice(page, second, searching.settle)
    assert len(searching.lessons()) == 1 and searching.server.paths.count("/teach") == 1


def test_a_change_that_is_on_its_way_is_not_sent_again(searching):
    save = searching.server.hold("/teach")
    searching.teach.click()
    save.wait()
    searching.teach.press("Enter")
    save.release()
    searching.settle()
    assert searching.server.paths.count("/teach") == 1


def test_it_is_clear_which_query_is_taught(page, searching):
    expect(note := searching.rows.last.get_by_text("the earlier query, “steep”")).to_be_hidden()
    page.get_by_label("Query").fill("bake")
    expect(note).to_be_visible()
    searching.teach.click()
    searching.settle()
    ((query, id_),) = searching.lessons()
    assert query == "steep"
    expect(searching.status).to_have_text(f"Taught: {id_} comes first for “steep”.")


@pytest.mark.parametrize(
    ("path", "status", "verdict", "lessons"),
    [
        ("/teach", 503, "Not saved: the lesson “steep”", 0),
        ("/teach", 504, "Perhaps not saved: the lesson “steep”", 0),
        ("/lessons", 500, "That is saved, but the page is out of date", 1),
    ],
)
def test_a_failure_says_in_view_what_was_saved(path, status, verdict, lessons, page, searching):
    held = searching.server.hold(path)
    searching.teach.click()
    held.wait()
    # A saved lesson moves its hit to the top, and the view follows, so that has to come first.
    expect(searching.rows.first.get_by_text("Taught", exact=True)).to_have_count(lessons)
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    assert page.evaluate("scrollY") > 100
    held.release(status)
    expect(line := searching.status.get_by_text("It broke.")).to_be_in_viewport(ratio=0.99)
    expect(line).to_contain_text(verdict)
    assert len(searching.lessons()) == lessons


def test_the_passage_that_was_found_is_marked_where_it_occurs_twice(page, searching):
    text = "🍵🍵 Rinse it. 🍵 Then: Rinse it. Done."
    searching.served.add([{"id": "twice", "text": text}])
    hit = {"id": "twice", "passage": "Rinse it.", "start": text.rindex("Rinse"), "metadata": {}}
    hit["excerpt"] = ["Rinse it."]
    page.route("**/search?*", lambda route: route.fulfill(json=[hit]))
    enter(page, "Query", "rinse")
    expect(searching.rows).to_have_count(1)
    page.get_by_role("button", name="twice", exact=True).click()
    mark = page.get_by_role("dialog").locator("mark")
    around = mark.evaluate(
        "mark => [...mark.parentNode.childNodes].map((each) => each.textContent)"
    )
    assert around == ["🍵🍵 Rinse it. 🍵 Then: ", "Rinse it.", " Done."]

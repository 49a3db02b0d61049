import pytest

from lljax.errors import UserError
from lljax.report.runs import load_curves, load_run


@pytest.mark.parametrize("file", ["manifest.json", "results.json"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "does not exist"),
        (b'{"format_version": 1, "st', "is malformed"),
        (b"[]", "expected an object"),
        (b"{}", "no 'format_version'"),
        (b'{"method": "\xff"}', "can't decode"),
        (b'{"format_version": 4}', "format_version 4.*Upgrade lljax"),
    ],
)
def test_a_bad_file_is_named(make_run, file, content, message):
    path = make_run() / file
    path.unlink()
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(UserError, match=f"{file}.*{message}"):
        load_run(path.parent)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": "0"}, "manifest.json.*'seed' cannot be '0'"),
        ({"corpora": [{"name": "D0"}]}, "manifest.json.*no 'documents'"),
        ({"metrics": {}}, "results.json.*no scores"),
        ({"stages": ["D0"]}, "results.json.*not a triangle of 1 rows"),
        ({"matrix": [[1], [2, float("nan")]]}, "results.json.*holds nan"),
        ({"baselines": {"bm25": 3}}, "results.json.*'bm25' cannot be 3"),
        ({"examples": ["query"]}, "results.json.*expected an object"),
    ],
)
def test_a_bad_field_is_named(make_run, changes, message):
    with pytest.raises(UserError, match=message):
        load_run(make_run(**changes))


def test_curves_survive_a_kill_and_a_resume(tmp_path):
    assert load_curves(tmp_path) == {}
    (tmp_path / "metrics.jsonl").write_text(
        '{"stage": "D0", "phase": "train", "step": 1, "loss": 9}\n'
        '{"stage": "D0", "phase": "train", "step": 1, "loss": 3}\n'
        '{"stage": "D0", "phase": "train", "step": 2, "loss": NaN, "dev_score": 40}\n'
        '{"stage": "D0", "phase": "tr'
    )
    assert load_curves(tmp_path) == {
        "loss": {"train": {"D0": {1: 3}}},
        "dev_score": {"train": {"D0": {2: 40}}},
    }


def test_a_bad_log_line_is_named(tmp_path):
    (tmp_path / "metrics.jsonl").write_text("{}\nnonsense\n{}\n")
    with pytest.raises(UserError, match=r"metrics\.jsonl, line 2"):
        load_curves(tmp_path)

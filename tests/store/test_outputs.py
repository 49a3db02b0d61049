"""A file that the user named is still the same file afterwards, and outlasts a lack of room."""

import os
import resource
import subprocess
import sys

import pytest

from lljax.errors import UserError
from lljax.index.evaluation import check_trec_run, write_trec_run
from lljax.report import files as report_files

RUN = "new Q0 d 1 1.0000 lljax-bm25\n"
WRITERS = {
    "report": lambda path: report_files.write_text(path, RUN),
    "trec": lambda path: write_trec_run(path, "bm25", {"new": [("d", 1.0)]}),
}


@pytest.fixture(params=WRITERS)
def write(request):
    return WRITERS[request.param]


@pytest.mark.parametrize("name", ["out", "link", "absent"])
def test_an_output_that_does_not_fit_changes_nothing(tmp_path, write, name):
    (target := tmp_path / "out").write_text("old")
    (tmp_path / "link").symlink_to(target)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5, limits[1]))  # Python ignores SIGXFSZ.
    try:
        with pytest.raises(UserError, match=f"Cannot write .*{name}: File too large"):
            write(tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (sorted(os.listdir(tmp_path)), target.read_text()) == (["link", "out"], "old")


@pytest.mark.parametrize("size", [0, 3, len(RUN), 9000])
def test_an_earlier_output_keeps_its_mode_and_links(tmp_path, write, size):
    (target := tmp_path / ("n" * 255)).write_text("o" * size)
    target.chmod(0o600)
    (other := tmp_path / "other").hardlink_to(target)
    write(target)
    assert (other.read_text(), target.stat().st_mode & 0o777) == (RUN, 0o600)


def test_an_output_goes_through_a_link_or_a_pipe_or_into_a_new_folder(tmp_path, write):
    link, pipe, deep = (tmp_path / name for name in ("link", "pipe", "a/b/c"))
    link.symlink_to(tmp_path / "linked")
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        for path in (link, pipe, deep):
            write(path)
        assert reader.read() == (tmp_path / "linked").read_text() == deep.read_text() == RUN


def test_the_message_names_a_file_that_is_in_the_way(tmp_path, write):
    (tmp_path / "plots").touch()
    with pytest.raises(UserError, match=r"a\.pdf: File exists: .*plots\.$"):
        write(tmp_path / "plots" / "a.pdf")


@pytest.mark.parametrize(("mode", "kept"), [("w", ""), ("a", "log\n")])
def test_standard_output_takes_its_turn_in_a_redirected_file(tmp_path, mode, kept):
    (log := tmp_path / "log").write_text("log\n")
    program = (
        "from lljax.store.outputs import write; print(1); write('/dev/stdout', b'2'); print(3)"
    )
    with log.open(mode) as stdout:
        subprocess.run([sys.executable, "-c", program], stdout=stdout, check=True)
    assert log.read_text() == kept + "1\n23\n"


@pytest.mark.parametrize(("name", "to"), [("mine.csv", "results.json"), ("results.json", "blob")])
def test_a_link_does_not_let_a_report_replace_a_runs_results(tmp_path, name, to):
    for each in ("phases.json", to):
        (tmp_path / each).write_text("{}")
    (link := tmp_path / name).symlink_to(tmp_path / to)
    with pytest.raises(UserError, match="one of a run's own files"):
        report_files.write_text(link, RUN)
    assert link.read_text() == "{}"


def test_a_folder_is_refused_as_a_trec_run_before_any_search(tmp_path):
    with pytest.raises(UserError, match="is not a TREC run"):
        check_trec_run(tmp_path)

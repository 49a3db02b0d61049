"""Nothing is rented for a job whose data or model cannot be reached."""

import pytest

from lljax.data import MsMarco

from ..data import hub_stand_in
from .conftest import SCRIPT

NQ = ["--gin_file=dsi_pp_nq.gin"]
(SHARD,) = hub_stand_in.shard_names("train", 1)


@pytest.fixture
def start(cloud):
    """Starts a job, and checks that a TPU is rented only if that succeeds."""

    def start(*flags, options=(), status=0):
        output = cloud.launch("start", "nq", *options, "--", *flags, status=status)
        assert len(cloud.calls("create")) == (status == 0)
        return output

    return start


@pytest.fixture
def hub(cloud):
    """The stand-in, reached by the real curl. `options` lead the workers to it."""
    with hub_stand_in.serving() as hub:
        cloud.use_real_curl(hub.address)
        hub.models.add("google-t5/t5-base")
        hub.files[SHARD] = b"PAR1" * 100
        hub.options = [f"--env=HF_ENDPOINT={hub.address}/"]
        yield hub


def test_the_data_is_read_with_the_workers_token_before_renting(hub, start):
    hub.token = "hf_secret"
    assert "--env=HF_TOKEN" in start(*NQ, options=hub.options, status=2)
    output = start(*NQ, options=[*hub.options, "--env=HF_TOKEN=hf_secret"])
    assert hub.ranges == [(SHARD, 0, 4)] and "hf_secret" not in output


@pytest.mark.parametrize(
    ("where", "faults", "status"), [(SHARD, [403], 2), ("api", [404], 2), (SHARD, [501], 1)]
)
def test_data_that_cannot_be_read_rents_nothing(hub, start, where, faults, status):
    hub.faults[where] = [*faults]
    output = start(*NQ, options=hub.options, status=status)
    assert "Natural Questions" in output and f"answers {faults[0]}" in output


def test_a_hub_without_the_files_rents_nothing(hub, start):
    hub.files.clear()
    assert "lists no Parquet files" in start(*NQ, options=hub.options, status=2)


@pytest.mark.parametrize(
    "flag",
    [
        "--gin.MODEL=ann/typo",
        "--gin.GENERATOR_MODEL='ann/typo'",
        '--gin_bindings=SEED = 1\nMODEL = "ann/typo"  # Mine.',
        "--gin_file=mine.gin",
    ],
)
def test_a_missing_model_rents_nothing(hub, cloud, start, flag):
    (cloud.desk / "mine.gin").write_text("MINE = 'ann/typo'\nMODEL = %MINE  # Mine.\n")
    assert "MODEL, ann/typo: " in start(*NQ, flag, options=hub.options, status=2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([*NQ, "--gin.MODEL=gs://bucket/t5"], "MODEL, gs://bucket/t5"),
        ([*NQ, "--gin.MODEL=/home/ann/t5"], "which a new TPU does not have"),
        ([*NQ, "--gin.DATA_DIR=gs://bukcet/nq"], "DATA_DIR's bucket, gs://bukcet"),
        ([*NQ, "--gin.DATA_DIR=gs://bucket/nq", "--gin.DOWNLOAD=False"], "gs://bucket/nq"),
        (["--gin_file=small/dsi_pp.gin", "--gin.DATA_DIR=gs://bucket/nq"], "gs://bucket/nq"),
        (["--gin_file=small/dsi_pp.gin", "--gin.DATA_DIR=mine"], "the folder mine"),
    ],
)
def test_a_missing_folder_rents_nothing(cloud, start, flags, message):
    (cloud.folder / "buckets/bucket").mkdir(parents=True)
    assert message in start(*flags, status=2)


T5 = "https://huggingface.co/google-t5/t5-base/resolve/main/config.json"


@pytest.mark.parametrize(
    ("flags", "addresses"),
    [
        (["--gin_file=dsi_pp_msmarco_full.gin"], {T5, str(*MsMarco._RELEASE.files)}),
        ([*NQ, "--gin.DATA_DIR=gs://bucket/nq"], {T5}),
        ([*NQ, "--gin_file=smoke.gin"], set()),
        (
            [*NQ, "--gin.DATA_DIR=gs://bucket/nq", "--gin.MODEL=google-t5/t5-base@refs/pr/1"],
            {T5.replace("main", "refs%2Fpr%2F1")},
        ),
    ],
)
def test_only_what_the_job_needs_is_asked_for(cloud, start, flags, addresses):
    (cloud.folder / "buckets/bucket/nq").mkdir(parents=True)
    start(*flags)
    assert {event["address"] for event in cloud.events("curl")} == addresses


def test_no_check_is_made_if_it_is_turned_off_or_the_tpu_is_there(cloud, start):
    start(*NQ, options=["--no-check"])
    cloud.wait_until(lambda: cloud.events("train ends"))
    start(*NQ)
    assert not cloud.events("curl")


def test_the_script_names_the_repository_that_lljax_reads():
    from lljax.data.corpora import nq_parquet

    assert f"\nNQ={nq_parquet.REPOSITORY}\n" in SCRIPT.with_name("reach.sh").read_text()

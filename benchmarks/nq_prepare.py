"""How much CPU time, memory and disk does Natural Questions take to prepare from the hub?

A local stand-in for the hub repeats real records to the length of a train shard and of a validation
shard, each record under a new title. One process reads them. It is killed in the second, and
started again. Its CPU time and its disk are then scaled to the whole data set. Repeated pages
compress far better than real ones, so the bytes that are fetched say nothing, and are not given.
"""

import argparse
import gzip
import itertools
import json
import logging
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests" / "data"))
import hub_stand_in

SPLITS = {"train": (307_373, 287), "validation": (7_830, 7)}  # Records, and shards on the hub.
TRAIN, VALIDATION = (hub_stand_in.shard_names(split, 1)[0] for split in SPLITS)
READERS = 16  # As many as lljax starts.


def real_records(folder):
    records = []
    for file in sorted(folder.glob("**/nq-*-[0-9][0-9].jsonl.gz")):
        with gzip.open(file) as lines:
            records += map(json.loads, itertools.islice(lines, 50))
    return records or sys.exit(f"{folder} has no nq-train-NN.jsonl.gz or nq-dev-NN.jsonl.gz.")


def shard(split, length, records):
    def renamed(number, record):
        url = f"https://en.wikipedia.org//w/index.php?title={split}_{number}&amp;oldid=1"
        return record | {"example_id": f"{split}{number}", "document_url": url, "document_html": ""}

    return hub_stand_in.parquet_file(map(renamed, range(length), itertools.cycle(records)))


def prepare(cache):
    """Prints its CPU time at the start, after each shard and at the end, with its peak memory."""
    import huggingface_hub.hf_api  # noqa: F401  Imports are not to count as a shard's time.
    import pyarrow.compute  # noqa: F401

    from lljax.data import NaturalQuestions

    def report(_record=None):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(time.process_time(), peak * (1 if sys.platform == "darwin" else 1024), flush=True)

    logger = logging.getLogger("lljax.data.downloads.shards")
    logger.setLevel(logging.INFO)
    logger.addFilter(report)
    report()
    NaturalQuestions(None, None, None, download=True, cache_dir=cache).load()
    report()


def disk_bytes(cache):
    """Repeats would shrink to nothing in a shard's entry, so its rows are compressed one by one."""
    files = [path for path in Path(cache).rglob("*") if path.is_file()]
    total = sum(path.stat().st_size for path in files if path.suffix != ".gz")
    for path in (path for path in files if path.suffix == ".gz"):
        with gzip.open(path) as rows:
            total += sum(len(gzip.compress(row, 1)) for row in rows)
    return total


def measure(files):
    def reports(process):
        return zip(*(map(float, line.split()) for line in process.stdout), strict=True)

    with hub_stand_in.serving() as hub, tempfile.TemporaryDirectory() as cache:
        hub.commit(files)
        command = [sys.executable, __file__, "--prepare", cache]
        environment = os.environ | {
            "HF_ENDPOINT": hub.address,
            "LOKY_MAX_CPU_COUNT": "1",
            "PYTHONWARNINGS": "ignore:resource_tracker",
            "TFDS_DATA_DIR": cache,
            "no_proxy": "127.0.0.1,localhost",
        }
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as doomed:
            hub.faults[VALIDATION] = [doomed.kill]
            first, _ = reports(doomed)
        if doomed.returncode >= 0:
            sys.exit("The reader ended before it could be killed.")
        hub.ranges.clear()
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as resumed:
            second, peaks = reports(resumed)
        if resumed.returncode:
            sys.exit("The reader failed when it was started again.")
        return {
            "shard_seconds": first[1] - first[0],
            "merge_seconds": second[-1] - second[-2],
            "disk_bytes": disk_bytes(cache),
            "peak_bytes": peaks[-1],
            "shards_read_again": len({path for path, *_ in hub.ranges}),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="a folder with some of NQ's shards")
    parser.add_argument("--fraction", type=float, default=1, help="of a shard's records, to serve")
    parser.add_argument("--cores", type=int, default=120, help="to scale to: a v4 host's")
    parser.add_argument("--json", action="store_true", help="end with a line of JSON")
    parser.add_argument("--prepare", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.prepare:
        return prepare(flags.prepare)
    records = real_records(flags.data or parser.error("name the folder with the records"))
    lengths = [max(round(flags.fraction * rows / shards), 8) for rows, shards in SPLITS.values()]
    # Elsewhere, since a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as pool:
        contents = [*pool.map(shard, SPLITS, lengths, itertools.repeat(records))]
    found = {"records": sum(lengths)} | measure(
        dict(zip((TRAIN, VALIDATION), contents, strict=True))
    )

    rows, shards = map(sum, zip(*SPLITS.values(), strict=True))
    scale, processes = rows / sum(lengths), min(flags.cores, READERS)
    whole_shard = found["shard_seconds"] * rows / shards / lengths[0]
    minutes = {
        "reading": math.ceil(shards / processes) * whole_shard / 60,
        "merging": scale * found["merge_seconds"] / 60,
    }
    scaled = {"minutes": sum(minutes.values()), "disk_gib": scale * found["disk_bytes"] / 2**30}
    print(
        f"Measured on {found['records']:,} records, made of {len(records)} real ones:\n"
        f"  {found['shard_seconds']:.1f} s of CPU to read the train shard, "
        f"{found['merge_seconds']:.1f} s to merge and cut both\n"
        f"  {found['disk_bytes'] / 2**20:.0f} MiB of disk, "
        f"{found['peak_bytes'] / 2**20:.0f} MiB of memory\n"
        f"  {found['shards_read_again']} of 2 shards read again after the kill\n"
        f"Scaled to {shards} shards and {processes} processes, without the network's time:\n"
        f"  {scaled['minutes']:.1f} minutes "
        f"({', '.join(f'{what} {each:.1f}' for what, each in minutes.items())})\n"
        f"  {scaled['disk_gib']:.1f} GiB of disk, if no article were met twice"
    )
    if flags.json:
        ratios = {"under_30_minutes": 30 / scaled["minutes"], "under_5_gib": 5 / scaled["disk_gib"]}
        ratios = {name: round(ratio, 3) for name, ratio in ratios.items()}
        print(json.dumps({"ratios": ratios, "measured": found, "scaled": scaled}))


if __name__ == "__main__":
    main()

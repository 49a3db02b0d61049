import json

import pytest

from lljax.metrics import summarize


@pytest.fixture
def make_run(tmp_path):
    """Writes a run folder of two corpora. Keywords replace keys of the manifest or the results."""

    def make(name="run", matrix=((80.0,), (50.0, 70.0)), bm25=90.0, documents=400, **changes):
        manifest = {
            "format_version": 1,
            "study": "dsi",
            "method": "cl(Un)",
            "seed": 0,
            "source": None,
            "model": "t5-small",
            "corpora": [
                {"name": "D0", "documents": documents, "train": 1200, "dev": 30, "test": 50},
                {"name": "D1", "documents": 100, "train": 0, "dev": 0, "test": len(name)},
            ],
            "skipped": {"empty documents": 3, "judgements": 0},
        }
        results = {
            "format_version": 1,
            "stages": ["D0", "D1"],
            "metrics": {"hits@1": summarize(matrix)},
            "dev": {"hits@1": summarize([[11.0], [12.0, 13.0]])},
            "baselines": {"bm25": {"hits@1": summarize([[bm25], [bm25 - 2, bm25 - 4]])}},
            "examples": [
                {
                    "stage": "D1",
                    "query": "sort an array",
                    "relevant": ["007"],
                    "retrieved": [
                        {"id": "3", "title": "Argsort", "relevant": False},
                        {"id": "007", "title": "Sort", "relevant": True},
                    ],
                }
            ],
        }
        folder = tmp_path / name
        folder.mkdir()
        for file, content in [("manifest.json", manifest), ("results.json", results)]:
            content |= {key: value for key, value in changes.items() if key in content}
            (folder / file).write_text(json.dumps(content))
        return folder

    return make

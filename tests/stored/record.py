"""Writes a tiny index and run folders in today's format, with what they answer.

Run it once for each new format version, in an empty folder beside this file. A folder that has been
committed never changes: every later version must open it.
"""

import json
import shutil
from pathlib import Path

from lljax import Index, train
from lljax.index import Settings

RUNS = {
    "dsi": ["dsi_pp_demo.gin", "methods/dsi_all_seen.gin"],
    "tasks": ["small/split_mnist.gin", "methods/er.gin", "methods/ewc.gin"],
}
SETTINGS = {
    "dsi": ["GeneratedCorpora.first_size=8", "GeneratedCorpora.updates=1"],
    "tasks": ["MODEL=mlp", "ClassificationStudy.hidden_sizes=[8]", "GeneratedTasks.tasks=2"],
}
TEXTS = {"007": "steep green tea", "NA": "bake rye bread", "é": "mend a bicycle tyre"}

for name, files in RUNS.items():
    flags = [f"--gin_file={file}" for file in (*files, "smoke.gin")]
    train.main([*flags, *(f"--gin.{each}" for each in (*SETTINGS[name], f"MODEL_DIR={name}"))])
    for spare in ("cache", "tensorboard"):
        shutil.rmtree(Path(name, spare))
    Path(name, "report.html").unlink()

documents = [{"id": id_, "text": text} for id_, text in TEXTS.items()]
settings = Settings(steps=2, batch_size=4, generated_documents=1)
Index.build(documents[:2], "index", model="random:tiny", settings=settings).add(documents[2:])
found = {
    name: {hit.id: hit.score for hit in Index(name).search("green tea", 20)}
    for name in ("index", "dsi")
}
Path("found.json").write_text(json.dumps(found, indent=1) + "\n")

for marker in Path().rglob("commit_success.txt"):  # Orbax writes the absolute path into these.
    marker.write_text("")

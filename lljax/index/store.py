"""The index's folder: `index.json`, and the parts that it names."""

import os

from lljax.errors import require
from lljax.store.parts import Manifest, PartStore

__all__ = ["Manifest", "Store"]


class Store(PartStore):
    kind, format_version = "index", 2
    make_command, change_command = "lljax index sync", "lljax index add"

    def part_names(self, manifest: Manifest) -> set[str]:
        if manifest.get("format_version") == 1:
            documents = [manifest["table"], *manifest["shards"]]
        else:
            documents = [manifest["database"]]
        return {manifest["pretrained"], *documents, *filter(None, [manifest["tuned"]])}

    def holds_run(self) -> bool:
        """Whether it is a run that may be searched. One that predicts is not DSI++'s."""
        return (
            not self.exists()
            and os.path.exists(self.folder / "phases.json")
            and not os.path.exists(self.folder / "predictor.json")
        )

    def require_no_run(self) -> None:
        require(
            not self.holds_run(),
            f"{self.folder} is a run folder, which can be searched but not changed. "
            "Make an index with `lljax index build`.",
        )

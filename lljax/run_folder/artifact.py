"""What a phase leaves behind."""

from dataclasses import dataclass
from typing import Any

from etils import epath

from lljax import store
from lljax.run_folder.migrations import format_1

FROZEN_FILE = "frozen.json"  # In a fit's folder, it names the weights that the fit did not train.
FROZEN_STAGE = "frozen_weights"  # Those are stored once, under this folder of `artifacts`.


@dataclass(frozen=True)
class Artifact:
    """The result of a phase, which never changes: nested dicts of arrays, or JSON data.

    A phase that is given an artifact depends on everything that the artifact was made from.

    Attributes:
        folder: Where it is stored, within a run folder.
        fingerprint: A digest of the inputs of the phase that made it.
    """

    folder: epath.Path
    fingerprint: str = ""

    def load(self) -> Any:
        """Reads and returns the result. A fit's includes the weights that it left frozen."""
        own = self._read()
        frozen = self.frozen()
        return frozen.load() | own if frozen else own

    def params(self) -> dict[str, Any]:
        """Returns a fit's parameters, without the states that it kept."""
        return {name: part for name, part in self.load().items() if name != "optimizer"}

    def kept(self, name: str) -> Any:
        """Returns the last state of a transform or callback that was added with `keep=True`."""
        paths: dict[str, Any] = self._read()["optimizer"]
        if name in paths:
            return paths[name]
        start = format_1.state_prefix(paths, name)
        own = {path.removeprefix(start): x for path, x in paths.items() if path.startswith(start)}
        return _nested(own, ".")

    def frozen(self) -> "Artifact | None":
        """Returns the weights that a fit refers to and does not hold, if there are any."""
        if not (self.folder / FROZEN_FILE).exists():
            return None
        name = store.read_json(self.folder / FROZEN_FILE)["digest"]
        return Artifact(self.folder.parent.parent / FROZEN_STAGE / epath.Path(name).name)

    def _read(self) -> Any:
        from lljax.store import arrays

        if (self.folder / "arrays").exists():
            return arrays.load_arrays(self.folder / "arrays")
        if (self.folder / "arrays.safetensors").exists():
            return _nested(arrays.read_tensors(self.folder / "arrays.safetensors"))
        return store.read_json(self.folder / "value.json")


def _nested(flat: dict[str, Any], separator: str = "/") -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for path, array in flat.items():
        *outer, last = path.split(separator)
        place = tree
        for key in outer:
            place = place.setdefault(key, {})
        place[last] = array
    return tree

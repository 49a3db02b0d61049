"""Writing a T5 for other libraries to load."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from etils import epath
from safetensors import SafetensorError

from lljax.errors import UserError, require
from lljax.models.t5 import huggingface, t5x
from lljax.models.t5.layers import T5Config
from lljax.models.t5.tokenizer import Tokenizer
from lljax.store import files, is_local, replacing

FORMATS = {"huggingface": huggingface.write, "t5x": t5x.write}


def write_t5(
    folder: Path, format: str, config: T5Config, params: dict[str, Any], tokenizer: Tokenizer
) -> None:
    """Writes a whole T5 and its tokenizer, so that `load_t5(folder)` reads the same back."""
    FORMATS[format](folder, config, params)
    tokenizer.save(folder)


@contextlib.contextmanager
def new_folder(name: epath.PathLike) -> Iterator[Path]:
    """Yields a folder to fill. It becomes `name` if the block succeeds, and is deleted if not."""
    require(is_local(name), f"Cannot export to {name}. Name a local folder, and upload that.")
    folder = Path(name).expanduser().resolve()
    try:
        require(
            not folder.exists() or (folder.is_dir() and not any(folder.iterdir())),
            f"{name} already exists and is not an empty folder. Remove it, or name another.",
        )
        require(folder != Path.cwd(), "Cannot export into the current folder. Name a new one.")
        with replacing(folder) as partial:
            partial.mkdir()
            yield partial
            files.share(partial)
    except (OSError, SafetensorError) as error:
        raise UserError(f"Cannot write {name}: {error}") from None

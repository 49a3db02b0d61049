"""Turns a file's bytes into text."""

import logging

from etils import epath

from lljax.errors import UserError

logger = logging.getLogger(__name__)


def decode(data: bytes, path: epath.PathLike) -> str:
    """The text of a whole file, without its byte-order mark. A code page is named in a warning."""
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data) + 1, prefer_superset=True)["encoding"]
    if not encoding:
        raise UserError(f"{path} is not a text file. Save it as UTF-8.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        if not encoding.lower().startswith("utf"):
            logger.warning("%s is not Unicode, and was read as %s.", path, encoding)
        return data.decode(encoding)

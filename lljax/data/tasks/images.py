"""Finds and reads image files, and brings them to one shape."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from lljax.data.formats.listing import files_in, folders_in
from lljax.data.tasks import pixels
from lljax.errors import UserError, require

# Formats that Pillow cannot read are listed too, so that they give an error and are not skipped.
_SUFFIXES = re.compile(
    r"\.(a?png|avif|bmp|cr[23]|dcm|dng|gif|hei[cf]|jfif|jp2|jpe|jpe?g|jxl|nef|p[bgnp]m|tiff?|webp)"
)


def read_folders(
    folder: Path, side: int, skipped: Counter[str], skip_unreadable: bool = False
) -> tuple[np.ndarray, list[str]]:
    """Reads a folder for each class. Returns the images, [n, side, side, 3], and their classes."""
    images, labels = list[np.ndarray](), list[str]()
    for file, label in zip(*labelled_files(folder, skipped), strict=True):
        try:
            images.append(read_image(file, side))
            labels.append(label)
        except UserError:
            if not skip_unreadable:
                raise
            skipped["unreadable images"] += 1
    require(images, f"{folder} has no image that can be read.")
    return np.stack(images), labels


def labelled_files(folder: Path, skipped: Counter[str]) -> tuple[list[Path], list[str]]:
    """Lists the image files in a folder for each class. Returns the files and their classes."""
    found = {of_class.name: image_files(of_class, skipped) for of_class in folders_in(folder)}
    require(
        any(found.values()), f"{folder} has no images. Give it a folder of them for each class."
    )
    skipped["folders of a class with no image"] += sum(not files for files in found.values())
    skipped["files outside a class's folder"] += sum(f.is_file() for f in folder.glob("[!.]*"))
    labels = [label for label, files in found.items() for _ in files]
    return [file for files in found.values() for file in files], labels


def image_files(folder: Path, skipped: Counter[str] | None = None) -> list[Path]:
    files = files_in(folder)
    images = [f for f in files if _SUFFIXES.fullmatch(f.suffix.lower()) and not f.is_dir()]
    if skipped is not None:
        links = sum(file.is_dir() for file in files)
        skipped["links to folders"] += links
        skipped["files that are not images"] += len(files) - len(images) - links
    return images


def read_image(file: Path | Image.Image, side: int) -> np.ndarray:
    try:
        if isinstance(file, Image.Image):
            return pixels.as_seen(file, side)
        return pixels.read(file, side)
    except (OSError, ValueError, TypeError, SyntaxError, Image.DecompressionBombError) as error:
        name = "" if isinstance(file, Image.Image) else f" {file}"
        raise UserError(
            f"Cannot read the image{name}: {error}. Save it as PNG, or remove it."
        ) from None

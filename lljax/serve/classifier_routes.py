"""A classifier's commands as JSON."""

import io
from typing import Any

from fastapi import APIRouter
from PIL import Image
from pydantic import Base64Bytes, Field

from lljax.classifier import Classifier
from lljax.data.tasks.pixels import open_image
from lljax.errors import UserError, require
from lljax.serve.limits import MOST_IMAGES, MOST_ITEMS, Body, K, Text
from lljax.serve.workers import Worker

Label = str | int | float
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")
_MOST_PIXELS = 100_000_000  # In a request.


class Inputs(Body):
    """Give one of the three."""

    texts: list[Text] | None = Field(None, max_length=MOST_ITEMS)
    images: list[Base64Bytes] | None = Field(None, max_length=MOST_IMAGES, description="In Base64.")
    vectors: list[list[float]] | None = Field(None, max_length=MOST_ITEMS)

    def items(self) -> list[Any]:
        given = [each for each in (self.texts, self.images, self.vectors) if each is not None]
        require(len(given) == 1, "Give one of texts, images and vectors.")
        if self.images is None:
            return given[0]
        try:
            images = [open_image(io.BytesIO(each), _FORMATS) for each in self.images]
        except (OSError, ValueError, Image.DecompressionBombError):
            raise UserError(f"An image is too large, or none of {', '.join(_FORMATS)}.") from None
        pixels = sum(image.width * image.height for image in images)
        require(pixels <= _MOST_PIXELS, f"A request's images have at most {_MOST_PIXELS:,} pixels.")
        return images


class Asked(Inputs):
    k: K = 3


class Examples(Inputs):
    labels: list[Label] = Field(max_length=MOST_ITEMS)


class Lesson(Examples):
    overwrite: bool = Field(False, description="Whether to undo corrections and renames.")


class Labels(Body):
    labels: list[Label] = Field(min_length=1, max_length=MOST_ITEMS)


class Renaming(Body):
    old: Label
    new: Label


def add_routes(
    classifier: Classifier, reads: APIRouter, writes: APIRouter, reader: Worker, writer: Worker
) -> None:
    @reads.post("/predict")
    async def predict(body: Asked) -> Any:
        """Each input's label, or null for none of the classes, with the best k."""
        return await reader.batched(classifier.classify, body.items(), k=body.k)

    @reads.post("/eval")
    async def evaluate(body: Examples) -> Any:
        """Scores in all and by class, with the commonest confusions."""
        return await writer.call(classifier.evaluate, body.items(), body.labels)

    @writes.post("/learn")
    async def learn(body: Lesson) -> Any:
        """Takes in examples, or corrects their labels. An old batch undoes no correction."""
        given = body.items(), body.labels
        return await writer.call(classifier.learn, *given, overwrite=body.overwrite)

    @writes.post("/forget")
    async def forget(body: Labels) -> Any:
        """Deletes classes, with their examples."""
        await writer.call(classifier.forget, *body.labels)
        return {"forgotten": body.labels}

    @writes.post("/rename")
    async def rename(body: Renaming) -> Any:
        """Gives a class another label, or merges it into another class."""
        return {"merged": await writer.call(classifier.rename, body.old, body.new)}

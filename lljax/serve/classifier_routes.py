"""The HTTP routes of a classifier. The names and docstrings here appear in /openapi.json."""

import io
from typing import Any

from fastapi import APIRouter
from PIL import Image
from pydantic import Base64Bytes, Field

from lljax.classifier import Classifier
from lljax.data.tasks.pixels import open_image
from lljax.errors import UserError, require
from lljax.serve.limits import MAX_IMAGES, MAX_ITEMS, Body, K, Text
from lljax.serve.workers import Worker

Label = str | int | float
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")
_MAX_PIXELS = 100_000_000  # This is the total for all images in a request.


class Inputs(Body):
    """A batch of inputs. Give exactly one of texts, images and vectors."""

    texts: list[Text] | None = Field(None, max_length=MAX_ITEMS)
    images: list[Base64Bytes] | None = Field(None, max_length=MAX_IMAGES, description="In Base64.")
    vectors: list[list[float]] | None = Field(None, max_length=MAX_ITEMS)

    def items(self) -> list[Any]:
        """Returns the inputs, with any images opened."""
        given = [each for each in (self.texts, self.images, self.vectors) if each is not None]
        require(len(given) == 1, "Give one of texts, images and vectors.")
        if self.images is None:
            return given[0]
        try:
            images = [open_image(io.BytesIO(each), _FORMATS) for each in self.images]
        except (OSError, ValueError, Image.DecompressionBombError):
            raise UserError(
                f"An image is too large, or is not one of {', '.join(_FORMATS)}."
            ) from None
        pixels = sum(image.width * image.height for image in images)
        require(pixels <= _MAX_PIXELS, f"A request's images have at most {_MAX_PIXELS:,} pixels.")
        return images


class Asked(Inputs):
    """The inputs to classify, and the number of labels to list for each."""

    k: K = 3


class Examples(Inputs):
    """Inputs with their labels."""

    labels: list[Label] = Field(max_length=MAX_ITEMS)


class Lesson(Examples):
    """The examples to learn."""

    overwrite: bool = Field(False, description="Whether to undo corrections and renames.")


class Labels(Body):
    labels: list[Label] = Field(min_length=1, max_length=MAX_ITEMS)


class Renaming(Body):
    old: Label
    new: Label


def add_routes(
    classifier: Classifier, reads: APIRouter, writes: APIRouter, reader: Worker, writer: Worker
) -> None:
    """Adds a classifier's routes to `reads`, and those that change it to `writes`."""

    @reads.post("/predict")
    async def predict(body: Asked) -> Any:
        """Returns each input's best k labels. Its label is null if it fits none of the classes."""
        return await reader.batched(classifier.classify, body.items(), k=body.k)

    @reads.post("/eval")
    async def evaluate(body: Examples) -> Any:
        """Scores the classifier overall and by class, and lists the commonest confusions."""
        return await writer.call(classifier.evaluate, body.items(), body.labels)

    @writes.post("/learn")
    async def learn(body: Lesson) -> Any:
        """Takes in examples, or corrects their labels. An old batch undoes no correction."""
        return await writer.call(
            classifier.learn, body.items(), body.labels, overwrite=body.overwrite
        )

    @writes.post("/forget")
    async def forget(body: Labels) -> Any:
        """Deletes classes, with their examples."""
        await writer.call(classifier.forget, *body.labels)
        return {"forgotten": body.labels}

    @writes.post("/rename")
    async def rename(body: Renaming) -> Any:
        """Gives a class another label, or merges it into another class."""
        return {"merged": await writer.call(classifier.rename, body.old, body.new)}

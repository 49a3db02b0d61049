"""The limits on a request's size and on its fields."""

from typing import Annotated

from pydantic import BaseModel, Field

MAX_BYTES = 16 * 2**20
MAX_ITEMS = 1000
MAX_IMAGES = 64

K = Annotated[int, Field(ge=1, le=100)]
Text = Annotated[str, Field(max_length=10_000)]


class Body(BaseModel, extra="forbid"):
    """The base class of request bodies, which refuses a misspelt field."""

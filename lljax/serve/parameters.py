"""Refuses parameters that a route would silently ignore, such as a misspelt filter."""

import contextlib
import json
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from fastapi import HTTPException, Request

from lljax.errors import harmless

_REPEATABLE = {"where"}


def describe_unknown(given: Iterable[str], known: Collection[str]) -> str | None:
    """Returns a message about the first given name that is not known, or None if all are."""
    for name in given:
        if name not in known:
            return f"There is no parameter {name[:80]!r}. It takes {', '.join(known) or 'none'}."
    return None


async def check(request: Request) -> None:
    """Refuses a parameter that is unknown, repeated, or in the wrong place.

    FastAPI itself ignores unknown query parameters and bodies, and takes the last of a repeated
    one.
    """
    route = request.scope["route"]
    names = [name for name, _ in request.query_params.multi_items()]
    if route.body_field and names:
        raise _refusal(f"Give {names[0][:80]!r} in the JSON body of a POST, not in its address.")
    if fault := describe_unknown(names, [field.alias for field in route.dependant.query_params]):
        raise _refusal(fault)
    _refuse_repeats(name for name in names if name not in _REPEATABLE)

    body = await request.body()
    if not route.body_field and body.strip() not in (b"", b"{}"):
        raise _refusal(f"{request.method} {route.path} takes no body.")
    with contextlib.suppress(ValueError, RecursionError):  # FastAPI refuses what is not JSON.
        json.loads(body, object_pairs_hook=_check_keys)


def _check_keys(pairs: list[tuple[str, Any]]) -> None:
    _refuse_repeats(name for name, _ in pairs)


def _refuse_repeats(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise _refusal(f"{name[:80]!r} is given {count} times. Give it once.")


def _refusal(detail: str) -> HTTPException:
    return HTTPException(422, harmless(detail))

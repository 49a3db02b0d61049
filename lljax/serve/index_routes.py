"""The HTTP routes of an index. The names and docstrings here appear in /openapi.json."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from fastapi.responses import JSONResponse
from pydantic import Field

from lljax.index import Hit, Index
from lljax.index.filters import conditions
from lljax.serve.limits import MAX_ITEMS, Body, K, Text
from lljax.serve.workers import Worker

Ranking = Literal["hybrid", "model", "bm25"]


class Searches(Body):
    queries: list[Text] = Field(max_length=100)
    k: K = 10
    ranking: Ranking = "hybrid"
    where: dict[str, Any] | None = None
    rerank: bool = False


class Documents(Body):
    documents: list[dict[str, Any]] = Field(
        max_length=MAX_ITEMS, description="Each has id, text and perhaps title and metadata."
    )


class Ids(Body):
    ids: list[str] = Field(max_length=MAX_ITEMS)


class Lesson(Body):
    query: Text
    id: str


class Undone(Body):
    """The lesson to undo. With no id, all of the query's lessons are undone."""

    query: str
    id: str | None = None


class Judged(Body):
    """Queries, each with the id of a document that answers it."""

    queries: list[Lesson] = Field(min_length=1, max_length=MAX_ITEMS)


def without_text(hit: Hit) -> dict[str, Any]:
    """Returns a hit as a dict without the document's whole text, which may be long."""
    return {name: value for name, value in vars(hit).items() if name != "text"}


def document_of(index: Index, id_: str) -> dict[str, Any]:
    """Returns a document as a dict, without its layout."""
    return {name: value for name, value in vars(index.get(id_)).items() if name != "layout"}


def add_routes(
    index: Index, reads: APIRouter, writes: APIRouter, reader: Worker, writer: Worker
) -> None:
    """Adds an index's routes to `reads`, and those that change it to `writes`."""

    @reads.get("/search")
    async def search(
        q: Text,
        k: K = 10,
        ranking: Ranking = "hybrid",
        where: Annotated[list[str] | None, Query(description="KEY=VALUE")] = None,
        ignore_case: Annotated[bool, Query(description="Whether `where` ignores case.")] = False,
        rerank: bool = False,
    ) -> JSONResponse:
        """Returns the best documents for a query, each with its best passage."""
        filters = conditions(where or (), ignore_case)
        options = {"k": k, "ranking": ranking, "where": filters, "rerank": rerank}
        (hits,) = await reader.batched(index.search_many, [q], **options)
        return JSONResponse([*map(without_text, hits)])

    @reads.post("/search")
    async def search_many(body: Searches) -> JSONResponse:
        """Returns a list of hits for each query."""
        found = await reader.batched(
            index.search_many, body.queries, **body.model_dump(exclude={"queries"})
        )
        return JSONResponse([[*map(without_text, hits)] for hits in found])

    @reads.get("/document")
    async def document(id: str) -> Any:
        """Returns one document with its whole text."""
        return await reader.call(document_of, index, id)

    @reads.get("/lessons")
    async def lessons() -> Any:
        """Returns all lessons, oldest first."""
        return await reader.call(index.lessons)

    @reads.post("/eval")
    async def evaluate(body: Judged) -> Any:
        """Returns each ranking's scores, and the rank of each query's first answer."""
        judged: dict[str, list[str]] = {}
        for each in body.queries:
            judged.setdefault(each.id, []).append(each.query)
        # An evaluation is slow, so it runs on the writer's thread and does not delay searches.
        scores = await writer.call(index.evaluate, judged)
        return scores | {"ranks": [{"query": query, "rank": rank} for query, rank in scores.ranks]}

    @writes.post("/add")
    async def add(body: Documents) -> Any:
        """Indexes documents. A known id gets the new text, and keeps its lessons."""
        return await writer.call(index.add, body.documents)

    @writes.post("/remove")
    async def remove(body: Ids) -> Any:
        """Takes documents out, with their lessons."""
        await writer.call(index.remove, body.ids)
        return {"removed": len(set(body.ids))}

    @writes.post("/teach")
    async def teach(body: Lesson) -> Any:
        """Says that a document answers a query."""
        return {"taught": await writer.call(index.teach_many, {body.id: [body.query]})}

    @writes.post("/unteach")
    async def unteach(body: Undone) -> Any:
        """Undoes a query's lessons, or only that for one document."""
        return {"undone": await writer.call(index.unteach, body.query, body.id)}

    @writes.post("/consolidate")
    async def consolidate() -> Any:
        """Tunes the model on the lessons, if that is better. It takes minutes."""
        return {"kept": await writer.call(index.consolidate)}

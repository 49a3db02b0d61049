"""Gives AI assistants an index's tools, through the Model Context Protocol (MCP)."""

import contextlib
from collections.abc import Iterator
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import Tool, ToolAnnotations

import lljax
from lljax.errors import TransientError, UserError
from lljax.index import Index
from lljax.serve import parameters
from lljax.serve.index_routes import document_of, without_text
from lljax.serve.limits import K, Text

_PAGE_CHARACTERS = 20_000  # The tool `get` returns this much of a document at a time.


class _StrictServer(MCPServer):
    """Refuses unknown arguments. The SDK drops them, so a misspelt filter would filter nothing."""

    async def list_tools(self) -> list[Tool]:
        tools = await super().list_tools()
        for tool in tools:
            tool.input_schema = tool.input_schema | {"additionalProperties": False}
        return tools

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        known = {tool.name: tool.input_schema["properties"] for tool in await self.list_tools()}
        if name in known:
            fault = parameters.describe_unknown(arguments, known[name])
            if fault:
                raise ToolError(fault)
        return await super().call_tool(name, arguments, context)


def serve(folder: str, read_only: bool) -> None:
    """Serves an index over standard input and output. Assistants read the tools' docstrings."""
    index = Index(folder)
    server = _StrictServer("lljax", version=lljax.__version__, log_level="ERROR")
    reading = ToolAnnotations(read_only_hint=True, open_world_hint=False)

    @server.tool(annotations=reading)
    def search(query: Text, k: K = 5, where: dict[str, Any] | None = None) -> list[dict[str, Any]]:
        """Finds the user's documents that best answer a question, each with its best passage.

        `where` keeps only documents with that metadata, such as {"year": 2024}.
        """
        with _as_tool_error():
            return [*map(without_text, index.search(query, k, where=where))]

    @server.tool(annotations=reading)
    def get(id: str, start: int = 0) -> dict[str, Any]:
        """Reads a document by its id. If `next` is not null, give it as `start` to read on."""
        with _as_tool_error():
            document = document_of(index, id)
        text = document["text"]
        start = max(start, 0)
        end = start + _PAGE_CHARACTERS
        return document | {"text": text[start:end], "next": end if end < len(text) else None}

    def teach(query: Text, id: str) -> str:
        """Records that a document answers a query, so that it comes first from now on.

        Use it when a search missed a document that is known to be the answer.
        """
        with _as_tool_error():
            index.teach(query, id)
        return "Taught."

    if not read_only:
        writing = ToolAnnotations(
            destructive_hint=False, idempotent_hint=True, open_world_hint=False
        )
        server.tool(annotations=writing)(teach)
    server.run("stdio")


@contextlib.contextmanager
def _as_tool_error() -> Iterator[None]:
    try:
        yield
    except (UserError, TransientError) as error:
        raise ToolError(str(error)) from None

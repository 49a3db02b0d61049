"""`lljax mcp`, through the SDK's client."""

import asyncio
import os
import sys

import pytest
from mcp import Client, StdioServerParameters

from lljax import Index

pytestmark = pytest.mark.slow


def talk(conversation, *words):
    async def run():
        arguments = ["-c", "from lljax.cli import main; main()", "mcp", *map(str, words)]
        server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
        async with Client(server) as client:
            await conversation(client)

    asyncio.run(run())


def test_search_get_and_teach(index):
    Index(index).add([{"id": "long", "text": (text := "x" * 20_000 + " the end")}])

    async def conversation(client):
        async def call(tool, **arguments):
            return (await client.call_tool(tool, arguments)).structured_content

        (hit,) = (await call("search", query="steep", where={"year": 2024}))["result"]
        assert (hit["id"], hit["heading"]) == ("tea.md", "Tea")
        await call("teach", query="steep", id="long")
        assert (await call("search", query="steep"))["result"][0]["id"] == "long"
        first = await call("get", id="long")
        rest = await call("get", id="long", start=first["next"])
        assert (first["text"] + rest["text"], rest["next"]) == (text, None)
        failed = await client.call_tool("get", {"id": "none"})
        assert failed.is_error and "no document with the id" in failed.content[0].text
        failed = await client.call_tool("search", {"query": "steep", "where": {"yaer": 2024}})
        assert failed.is_error and "one of: year" in failed.content[0].text
        for tool, arguments in (
            ("search", {"query": "steep", "filter": {"year": 2024}}),
            ("get", {"id": "long", "offset": 5}),
            ("teach", {"query": "bake", "id": "long", "undo": True}),
        ):
            failed = await client.call_tool(tool, arguments)
            assert failed.is_error and f"parameter {[*arguments][-1]!r}" in failed.content[0].text
        for tool in (await client.list_tools()).tools:
            assert tool.input_schema["additionalProperties"] is False

    talk(conversation, index)
    assert len(Index(index).lessons()) == 1


def test_read_only_offers_no_teaching(index):
    async def conversation(client):
        assert [tool.name for tool in (await client.list_tools()).tools] == ["search", "get"]

    talk(conversation, index, "--read-only")

"""Serves an index or a classifier over HTTP, and an index over MCP. It needs the extra `serve`."""

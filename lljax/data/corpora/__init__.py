"""The retrieval benchmarks of DSI++, and how each is cut into corpora."""

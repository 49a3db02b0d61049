"""Fetching public data sets, and the cache of what is prepared from them."""

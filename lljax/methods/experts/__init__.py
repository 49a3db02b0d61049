"""The methods that keep no real text of old domains: the thesis's chapter 4."""

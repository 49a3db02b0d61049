"""The methods that adapt a model to its memory of a stream: the thesis's chapter 6."""

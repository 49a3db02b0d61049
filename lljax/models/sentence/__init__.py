"""Sentence encoders and cross-encoders, in the layout of sentence-transformers."""

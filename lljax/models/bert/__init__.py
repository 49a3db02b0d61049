"""BERT, DistilBERT, RoBERTa and Crammed BERT."""

from lljax.models.bert.model import Bert, BertConfig

__all__ = ["Bert", "BertConfig"]

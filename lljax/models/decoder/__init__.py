"""Decoder-only language models in Llama's form, with their tokenizers and decoding."""

from lljax.models.decoder.chat import Chat
from lljax.models.decoder.model import Decoder, DecoderConfig, tiny_decoder
from lljax.models.decoder.pretrained import PretrainedDecoder, load_decoder

__all__ = ["Chat", "Decoder", "DecoderConfig", "PretrainedDecoder", "load_decoder", "tiny_decoder"]

"""A decoder-only language model in Llama's form."""

from lljax.models.decoder.model import Decoder, DecoderConfig, tiny_decoder

__all__ = ["Decoder", "DecoderConfig", "tiny_decoder"]

"""Models in Flax NNX, their weights, tokenizers and decoding."""

from lljax.models.adapters.lora import Lora, with_lora
from lljax.models.adapters.prompt_tuning import PromptTuning, with_prompt
from lljax.models.backbone import Backbone, from_nnx, load_backbone
from lljax.models.bodies import VitBody
from lljax.models.decoder import PretrainedDecoder, load_decoder
from lljax.models.t5.decoding import Beams, beam_search, greedy_search, sample
from lljax.models.t5.layers import T5Config
from lljax.models.t5.model import T5, bind_t5
from lljax.models.t5.pretrained import PretrainedT5, load_t5, t5_config
from lljax.models.t5.tokenizer import Tokenizer
from lljax.models.vision.augmentation import Augmentation

__all__ = [
    "T5",
    "Augmentation",
    "Backbone",
    "Beams",
    "Lora",
    "PretrainedDecoder",
    "PretrainedT5",
    "PromptTuning",
    "T5Config",
    "Tokenizer",
    "VitBody",
    "beam_search",
    "bind_t5",
    "from_nnx",
    "greedy_search",
    "load_backbone",
    "load_decoder",
    "load_t5",
    "sample",
    "t5_config",
    "with_lora",
    "with_prompt",
]

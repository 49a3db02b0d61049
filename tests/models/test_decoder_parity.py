"""Pre-trained decoders, against the outputs that record_decoder_reference.py took from PyTorch."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy
from flax import traverse_util

from lljax.errors import UserError
from lljax.models import Lora, load_decoder
from lljax.models.decoder import export
from lljax.models.decoder.pretrained import module_name
from lljax.problems import NextTokens
from lljax.problems.packed_rows import prompt_rows

REFERENCE = dict(np.load(Path(__file__).with_name("decoders.npz")))
PROMPTS = [
    "What is the capital of Japan?",
    "Name three colours, and then say which one you prefer.",
]


@pytest.fixture
def saved(tmp_path):
    """Gives the folder of a tiny random model, as transformers saved it."""

    def folder_of(kind):
        load_decoder("random:tiny").chat.tokenizer.save_pretrained(folder := tmp_path / kind)
        for name in (name for name in REFERENCE if name.startswith(f"{kind}/")):
            REFERENCE[name].tofile(tmp_path / name)
        return folder

    return folder_of


def logits(model, **more):
    params = {"body": model.load_params()} | more
    return jax.jit(NextTokens(model.config).logits)(params, {"inputs": REFERENCE["tokens"]})


@pytest.mark.parametrize(("kind", "remat"), [("llama", False), ("qwen2", True), ("qwen3", False)])
def test_tiny_models_match_transformers_and_keep_their_stored_type(saved, kind, remat):
    model = load_decoder(str(saved(kind)), remat=remat)
    np.testing.assert_allclose(logits(model), REFERENCE[f"{kind} logits"], atol=1e-4)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(model.load_params())} == {"bfloat16"}


def test_bfloat16_is_close_and_not_float32(saved):
    errors = logits(load_decoder(str(saved("qwen3")), "bfloat16")) - REFERENCE["qwen3 logits"]
    assert 1e-4 < np.abs(errors).max() < 0.2


def test_exports_are_what_peft_writes_and_computes(saved, tmp_path):
    model = load_decoder(str(saved("qwen3")))
    theirs = safetensors.numpy.load(REFERENCE["adapter/adapter_model.safetensors"].tobytes())

    def of_peft(path, _):
        factor = "A" if path[-1] == "down" else "B"
        return theirs[f"base_model.model.{module_name(path[:-2])}.lora_{factor}.weight"].T

    adapters = traverse_util.path_aware_map(of_peft, Lora(2, "kernel$").init(model.load_params()))
    np.testing.assert_allclose(logits(model, lora=adapters), REFERENCE["adapter logits"], atol=2e-4)

    for name, write in {"adapter": export.write_adapter, "merged": export.write_merged}.items():
        (tmp_path / name).mkdir()
        write(tmp_path / name, model, adapters)
    ours = safetensors.numpy.load_file(tmp_path / "adapter" / "adapter_model.safetensors")
    np.testing.assert_equal(ours, theirs)
    settings = json.loads((tmp_path / "adapter" / "adapter_config.json").read_text())
    assert (settings["r"], settings["lora_alpha"], len(settings["target_modules"])) == (2, 2, 14)
    merged = logits(exported := load_decoder(str(tmp_path / "merged")))
    assert exported.chat.prompt([("user", "a")]) == model.chat.prompt([("user", "a")])
    np.testing.assert_allclose(merged, REFERENCE["adapter logits"], atol=2e-4)


@pytest.mark.slow
def test_a_published_model_writes_what_it_does_in_transformers():
    model = load_decoder("HuggingFaceTB/SmolLM2-135M-Instruct")
    prompts = [model.chat.prompt([("user", text)]) for text in PROMPTS]
    assert prompts == [REFERENCE[f"prompt {n}"].tolist() for n in range(2)]
    problem = NextTokens(model.config, end_tokens=model.chat.end_tokens)
    written = jax.jit(problem.generate)({"body": model.load_params()}, prompt_rows(prompts, 16))
    for number, tokens in enumerate(written.tolist()):
        expected = REFERENCE[f"response {number}"].tolist()
        assert tokens[: len(expected)] == expected
    assert "Tokyo" in model.chat.text(written[0].tolist())[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "gpt2"}, "Use a Llama, Qwen2"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "scales its positions by 'yarn'"),
        ({"use_sliding_window": True}, "use_sliding_window"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"num_hidden_layers": 1}, "leaves over"),
        ({"intermediate_size": 8}, "do not fit its config.json"),
    ],
)
def test_a_model_that_would_be_computed_wrongly_is_refused(saved, change, message):
    file = saved("qwen2") / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(UserError, match=message):
        load_decoder(str(file.parent))

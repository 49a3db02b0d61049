"""Fits of random models on random data, for accelerator.py. They use the steps of real runs."""

import jax
import numpy as np
import optax

from lljax.models import Lora
from lljax.models.t5.pretrained import random_params
from lljax.problems import NextTokens
from lljax.retrieval.recipes.thesis import ThesisRecipe
from lljax.training import Budget, Execution, Fit, RowBatches

STEPS = 1000  # More than are ever taken.


def fit_on(problem, params, rows, batch_size, optimizer):
    batches = {"main": lambda: RowBatches(rows, batch_size, seed=0)}
    return Fit(problem, lambda: params, batches, optimizer, Budget(STEPS), execution=Execution(2))


def dsi_fit(config, docids, batch_size, length=32):
    """Returns the thesis's step: atomic docids, dropout and Adafactor."""
    recipe, generator = ThesisRecipe(), np.random.default_rng(0)
    indexer = recipe.indexer(config)
    head = {"rows": generator.standard_normal((docids, config.width), np.float32)}
    params = indexer.allocate({"body": indexer.body_of(random_params(config)), "head": head})
    inputs = generator.integers(2, config.vocab_size, (4 * batch_size, length), np.int32)
    rows = {"inputs": inputs, "labels": generator.integers(0, docids, len(inputs), np.int32)}
    fit = fit_on(indexer, params, rows, batch_size, recipe.optimizer())
    return fit.replace(trainable=recipe.trains)


def decoder_fit(config, batch_size, length, has_adapters=True):
    """Returns a language model's step, on rows of which every token is learnt."""
    problem = NextTokens(config, lora=Lora(8, "kernel$") if has_adapters else None)
    tokens = np.random.default_rng(0).integers(1, config.vocab_size, (2 * batch_size, length))
    rows = problem.encode([(row[:1], row[1:]) for row in tokens.tolist()], length)
    params = problem.pretrained()
    if has_adapters:  # Frozen weights keep the type that they are published in.
        params = jax.tree.map(lambda x: x.astype(jax.numpy.dtype(config.dtype)), params)
    fit = fit_on(problem, problem.grow(params), problem.collate(rows), batch_size, optax.adam(1e-3))
    return fit.replace(trainable=lambda path: path.startswith("lora/")) if has_adapters else fit

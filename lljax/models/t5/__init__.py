"""T5: the network, its checkpoints, its tokenizer and its decoding."""

"""sentence-transformers at its fastest on this CPU, for the peers of index.py and classifier.py.

It is loaded from a local folder, so it never asks the hub. Left to itself it computes in the type
in which the weights are stored, and bfloat16 is several times slower on a CPU with no units for it.
"""

import functools

from harness import timed
from sentence_transformers import SentenceTransformer


def load(folder, dtype):
    return SentenceTransformer(str(folder), model_kwargs={"dtype": dtype}, local_files_only=True)


def fastest_settings(folder, texts):
    """The type for single texts, and the type and batch size for many, by a trial on `texts`."""
    encoders = {dtype: load(folder, dtype) for dtype in ("float32", "bfloat16")}

    def seconds(dtype, sample, batch_size):
        encode = functools.partial(encoders[dtype].encode, sample, batch_size=batch_size)
        return min(timed(encode) for _ in range(2))

    short = [" ".join(text.split()[:10]) for text in texts[:16]]
    dtype = min(encoders, key=lambda dtype: seconds(dtype, texts[:16], 16))
    return {
        "query_dtype": min(encoders, key=lambda dtype: seconds(dtype, short, 1)),
        "dtype": dtype,
        "batch_size": min((4, 16, 32, 128), key=lambda size: seconds(dtype, texts, size)),
    }

import inspect

import pytest

from lljax.data.corpora.docstrings import split_summary

NUMPY_STYLE = """
    blend(x, y, /, out=None,
          where=True)

    Blend two arrays
    element-wise. It uses :func:`~lib.mix` [1]_.

    .. versionadded:: 1.2
        For speed.

    Parameters
    ----------
    x, y : array_like
        The **inputs** with which to blend two arrays, element-wise.

    See Also
    --------
    stir

    Notes
    -----
    .. note:: See `the guide <https://example.org>`_ on ``out``.

    **Array API Standard Support**

    Runs on several backends.

    Examples
    --------
    Blend them:

    >>> blend(1, 2)
    """

GOOGLE_STYLE = r"""Scales by :math:`\alpha`, e.g. Adam's rate.

    Args:
      rate: The step size.

    Examples:
      Some words.

      >>> scale(1)

    Returns:
      A transform, as in::

        code()

    >>> scale(2)
    4

    References:
      Someone, 2014
    """


@pytest.mark.parametrize(
    ("docstring", "summary", "text"),
    [
        (
            NUMPY_STYLE,
            "Blend two arrays element-wise",
            "It uses lib.mix. Parameters: x, y: array_like The inputs with which to "
            "Notes: Note: See the guide on out.",
        ),
        (
            GOOGLE_STYLE,
            "Scales by alpha, e.g. Adam's rate",
            "Args: rate: The step size. Returns: A transform, as in:",
        ),
        ("f(x) -> y\nRound up.\n\nMore.", "Round up", "More."),
        ("Round up.\n\nRound round up up here.", "Round up", "here."),
        ("Parameters\n----------\nx : int", "", "Parameters: x: int"),
        ("f(x)", "", ""),
        ("", "", ""),
    ],
    ids=range(7),
)
def test_split_summary(docstring, summary, text):
    assert split_summary(inspect.cleandoc(docstring)) == (summary, text)

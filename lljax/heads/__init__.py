"""Classification heads that are fitted to the features of a frozen model.

A head depends on the set of examples, and not on the order in which their classes were learnt.
"""

from lljax.heads.head import Head
from lljax.heads.logistic import fit_head

__all__ = ["Head", "fit_head"]

"""Tables and plots from run folders. Nothing here imports JAX, gin or TensorFlow.

Example:
    This trains a tiny run into the folder that the other examples read.

    >>> from lljax import Run
    >>> from lljax.continual import ClassificationStudy
    >>> from lljax.data.tasks import GeneratedTasks
    >>> study = ClassificationStudy(GeneratedTasks(), "mlp", steps=20)
    >>> with Run("runs/example") as run:
    ...     results = study.run(run)
    >>> results["stages"]
    ['task1', 'task2', 'task3']
"""

from lljax.report.comparisons import Comparison, compare
from lljax.report.differences import Difference
from lljax.report.exports import differences_csv, to_csv, to_latex
from lljax.report.pages import comparison_page, run_page, write_html
from lljax.report.runs import Run, load_run
from lljax.report.saving import save_plots
from lljax.report.sweeps import by_variant, load_runs
from lljax.report.terminal import print_comparisons, print_run

__all__ = [
    "Comparison",
    "Difference",
    "Run",
    "by_variant",
    "compare",
    "comparison_page",
    "differences_csv",
    "load_run",
    "load_runs",
    "print_comparisons",
    "print_run",
    "run_page",
    "save_plots",
    "to_csv",
    "to_latex",
    "write_html",
]

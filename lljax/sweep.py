"""Several runs of one config, for a table of methods over seeds."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from etils import epath

from lljax.errors import require
from lljax.store.sweep_layout import arm_name, repeat_name


@dataclass(frozen=True)
class Sweep:
    """A set of runs of one config: each variant, with each seed and each task order.

    The runs go into MODEL_DIR/VARIANT/seed_N, or order_K_seed_N if there are orders. A run reuses
    any phase, such as an initialization, that it has in common with an earlier run of the same seed
    and order, or with its own variant's first order.

    Attributes:
        variants: A mapping from each variant's name to the gin statements that define it. Reports
            label the variant by that name.
        seeds: The values of the macro SEED to run.
        orders: The values of the macro ORDER to run. None leaves ORDER as the config has it.
        leave_out: The names of variants not to run. Names that the sweep lacks are ignored.
        grid: The values to try for some variants, such as {'ewc': {'EWC_LAMBDA': [10, 100]}}. Every
            combination is run, and only the best on dev data has its test scores reported.

    Example:
        >>> from lljax.sweep import Sweep
        >>> variants = {"plain": [], "ewc": ["include 'methods/ewc.gin'"]}
        >>> sweep = Sweep(variants, seeds=[0, 1, 2], grid={"ewc": {"EWC_LAMBDA": [10, 100]}})
        >>> list(sweep.arms)
        ['plain', 'ewc,EWC_LAMBDA=10', 'ewc,EWC_LAMBDA=100']
    """

    variants: Mapping[str, Sequence[str]] = field(default_factory=lambda: {"base": ()})
    seeds: Sequence[int] = (0,)
    orders: Sequence[int] | None = None
    leave_out: Sequence[str] = ()
    grid: Mapping[str, Mapping[str, Sequence[Any]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("seeds",) if self.orders is None else ("seeds", "orders"):
            values = getattr(self, name)
            require(
                isinstance(values, list | tuple) and values and all(type(v) is int for v in values),
                f"Sweep.{name} is {values!r}. Give a list of whole numbers, such as [0, 1, 2].",
            )
        require(
            isinstance(self.variants, dict)
            and self.variants
            and all(
                re.fullmatch(r"\w[\w.+-]*", str(name)) and isinstance(lines, list | tuple)
                for name, lines in self.variants.items()
            ),
            "Sweep.variants must map names that suit a folder to lists of gin statements.",
        )
        require(
            isinstance(self.leave_out, list | tuple)
            and any(name not in self.leave_out for name in self.variants),
            f"Sweep.leave_out is {self.leave_out!r}. Give a list of some of {[*self.variants]}.",
        )
        require(
            isinstance(self.grid, dict)
            and all(
                isinstance(of, dict) and all(isinstance(v, list | tuple) and v for v in of.values())
                for of in self.grid.values()
            ),
            "Sweep.grid must give variants lists of values: {'ewc': {'EWC_LAMBDA': [10, 100]}}.",
        )
        for key, values in (each for grid in self.grid.values() for each in grid.items()):
            require(
                re.fullmatch(r"[\w./]+", str(key)) and _is_plain(values),
                f"Sweep.grid cannot try {key!r}. It takes a macro or a setting, with numbers, "
                "texts or lists. To compare objects, such as @Reservoir(), give each a variant.",
            )
        unknown = [name for name in self.grid if name not in {*self.variants, *self.leave_out}]
        require(not unknown, f"Sweep.grid names {unknown}. The variants are {[*self.variants]}.")
        kept = {name: lines for name, lines in self.variants.items() if name not in self.leave_out}
        object.__setattr__(self, "variants", kept)

    @property
    def arms(self) -> dict[str, tuple[Sequence[str], list[str]]]:
        """The arms by folder name, where an arm is a variant at one point of its grid.

        Each has the variant's gin statements, and the statements that set the point.
        """
        arms = {}
        for name, lines in self.variants.items():
            grid = self.grid.get(name, {})
            for values in itertools.product(*grid.values()):
                point = [*zip(grid, values, strict=True)]
                folder = arm_name(str(name), point)
                require(folder not in arms, f"Sweep.grid has {folder} twice.")
                arms[folder] = lines, [f"{key} = {value!r}" for key, value in point]
        return arms

    def runs(
        self, root: epath.Path, reuse: Sequence[epath.Path]
    ) -> Iterator[tuple[Sequence[str], list[str]]]:
        """Lists the runs in the order in which they are made.

        Args:
            root: The sweep's MODEL_DIR.
            reuse: Other run folders whose phases every run may reuse.

        Returns:
            An iterator with two lists of gin statements for each run. The first defines its arm,
            and the second sets its seed, order and folder.
        """
        orders: Sequence[int | None] = self.orders or [None]
        arms = self.arms
        for seed, order, (index, name) in itertools.product(self.seeds, orders, enumerate(arms)):
            folders = [str(root / other / repeat_name(seed, order)) for other in arms]
            earlier = folders[:index]
            if order != orders[0]:
                earlier.append(str(root / name / repeat_name(seed, orders[0])))
            yield (
                [*itertools.chain(*arms[name])],
                [
                    f"SEED = {seed}",
                    *([] if order is None else [f"ORDER = {order}"]),
                    f"Run.model_dir = {folders[index]!r}",
                    f"Run.reuse = {[*map(str, reuse), *earlier]!r}",
                    # The sweep's own runs are meant to differ, so that needs no warning.
                    f"Run.explain_reuse = {bool(reuse)}",
                    "Experiment.sweep = None",
                ],
            )


def _is_plain(value: Any) -> bool:
    """Tells whether a value is made of literals, so that its `repr` is valid gin."""
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str)

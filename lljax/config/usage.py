"""Finds which of gin's current bindings an experiment reads.

It follows gin's parsed references from `Experiment`. Gin's record of calls would miss whatever is
called only during training, and would need each variant of a sweep to be built.
"""

import inspect
import re
import sys
from dataclasses import dataclass, field
from typing import Any

import gin

from lljax import packaged
from lljax.config.statements import MACRO, Key
from lljax.errors import hint
from lljax.packaged import PACKAGED

EXPERIMENT = "lljax.Experiment"
OVERLAYS = ("methods/", "init/", "models/", "docids/", "queries/")


@dataclass
class Usage:
    """What an experiment calls, and which bindings those calls receive.

    Attributes:
        called: The scope and selector of each configurable and macro that is called.
        read: The bindings that those calls receive.
        idle: The selector and parameter of one setting whose binding is treated as unread.
    """

    called: set[tuple[str, str]] = field(default_factory=set)
    read: set[Key] = field(default_factory=set)
    idle: tuple[str, str] | None = None

    @classmethod
    def now(cls, idle: tuple[str, str] | None = None) -> "Usage":
        """Traces gin's current config from `Experiment` and from the user's own configurables."""
        usage = cls(idle=idle)
        usage._call("", EXPERIMENT)
        for scope, selector in gin.config._CONFIG:
            if _is_called_from_python(selector):
                usage._call(scope, selector)
        return usage

    @property
    def is_whole(self) -> bool:
        return Key("", EXPERIMENT, "study") in self.read

    def _call(self, scope: str, selector: str) -> None:
        """Records a call, and follows the references in the bindings that it receives."""
        if (scope, selector) in self.called:
            return
        self.called.add((scope, selector))
        parts, bound = scope.split("/"), {}
        for outer in ("/".join(parts[:length]) for length in range(len(parts) + 1)):
            for parameter, value in gin.config._CONFIG.get((outer, selector), {}).items():
                if (selector, parameter) != self.idle:
                    bound[parameter] = outer, value  # The innermost scope wins.
        if self._has_whole_optimizer(bound):
            bound.pop("learning_rate", None)
        for parameter, (outer, value) in bound.items():
            self.read.add(Key(outer, selector, parameter))
            for reference in gin.config.iterate_references(value):
                self._call("/".join(reference.scopes) or scope, reference.configurable.selector)

    @staticmethod
    def _has_whole_optimizer(bound: dict[str, Any]) -> bool:
        """Tells whether a study is given an optimizer that has its own learning rate."""
        value = bound.get("optimizer", ("", None))[1]
        while isinstance(value, gin.config.ConfigurableReference):
            if value.configurable.selector != MACRO:
                return True
            value = gin.config._CONFIG.get(("/".join(value.scopes), MACRO), {}).get("value")
        return False

    def why_not(self, key: Key) -> str:
        """Explains why nothing reads `key`, and suggests what the user may have meant."""
        scopes = sorted(scope for scope, selector in self.called if selector == key.selector)
        name = key.scope if key.selector == MACRO else key.selector.rpartition(".")[2]
        if key.selector != MACRO and scopes:
            # Gin treats a macro's name as a scope, but a user would never write it as one.
            macros = {scope for scope, selector in self.called if selector == MACRO}
            meant = {key._replace(scope="" if scope in macros else scope) for scope in scopes}
            inside = any(f"{scope}/".startswith(f"{key.scope}/") for scope in scopes)
            if inside or not key.scope:
                meant = {each for each in self.read if each[1:] == key[1:]}
                return f"it is overridden by {' and '.join(sorted(map(str, meant)))}."
            return f"no {name} has the scope {key.scope}/.{hint(str(key), map(str, meant), 0)}"
        if key.selector == MACRO:
            reason, mention = "nothing in this experiment reads that macro.", rf"%{name}\b"
            cutoff = 0.6
            choices = [each.scope for each in self.read if each.selector == MACRO]
        else:
            reason, mention = f"this experiment uses no {name}.", rf"@(\w+/)*{name}\b"
            cutoff = 0.0  # Whatever is in use and has this parameter is worth naming.
            choices = [
                str(Key("", selector, key.parameter))
                for _, selector in self.called
                if key.parameter in inspect.signature(_configurable(selector).wrapped).parameters
            ]
        overlays = [
            overlay
            for overlay in packaged.names()
            if overlay.startswith(OVERLAYS)
            and re.search(rf"(?m)^[^#\n]*{mention}", (PACKAGED / overlay).read_text("utf-8"))
        ]
        if overlays:
            reason += f" It goes with {' or '.join(overlays)}."
        return f"{reason}{hint(str(key), choices, cutoff)}"


def _configurable(selector: str) -> gin.config.Configurable:
    return gin.config._REGISTRY[selector]


def _is_called_from_python(selector: str) -> bool:
    """Tells whether any code may call it and get its bindings, as with `@gin.configurable`."""
    found = _configurable(selector)
    module = sys.modules.get(found.wrapped.__module__)
    return found.is_method or getattr(module, found.wrapped.__name__, None) is found.wrapper

"""What a rule is, and how rules are applied to a graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from clflow.dataflow.compiler.codegen.families import Family, family_for, family_name
from clflow.ops.primitives import scope
from clflow.ops.primitives.graph import ancestry
from clflow.ops.primitives.lazy import Lazy


@dataclass(frozen=True)
class Context:
    """What a rule may know besides its tensor. `memo` is its own, for one walk over the graph."""

    forced_family: str | None
    memo: dict[Any, Any] = field(default_factory=dict)

    def family(self, tensor: Lazy) -> Family:
        return family_for(tensor.origin.device, self.forced_family)

    def on_cpu(self, tensor: Lazy) -> bool:
        return family_name(tensor.origin.device, self.forced_family) == "cpu"


# Given a tensor whose sources have been rewritten, returns one with the same values to use instead, or None.
Replace = Callable[[Lazy, Context], Lazy | None]
# Is told the name of a stage, and the graph that it left.
Watcher = Callable[[str, Sequence[Lazy]], None]


@dataclass(frozen=True)
class Rule:
    name: str
    kinds: tuple[type, ...]
    replace: Replace


def rule(*kinds: type) -> Callable[[Replace], Rule]:
    """Declare a rule, named after its function, for tensors with these kinds of primitive."""
    return lambda replace: Rule(replace.__name__, kinds, replace)


class Rewriter:
    """A graph, as rules change it. `order` lists it sources first."""

    def __init__(self, roots: Sequence[Lazy], forced_family: str | None, watcher: Watcher | None = None):
        self.roots = list(roots)
        self.order = ancestry(roots)
        self._forced_family = forced_family
        self._watcher = watcher
        self._replaced: dict[int, Lazy] = {}  # by serial, which a tensor keeps when only its sources change

    def run(self, rules: Sequence[Rule]) -> None:
        """Apply them in turn, until none changes anything."""
        idle = 0
        while idle < len(rules):
            for rule in rules:
                if idle < len(rules):
                    idle = 0 if self.apply(rule) else idle + 1

    def apply(self, rule: Rule) -> bool:
        """One walk from the sources up. Returns whether the graph changed."""
        context = Context(self._forced_family)
        new: dict[Lazy, Lazy] = {}
        with scope.rewriting() as enter:
            for old in self.order:
                tensor = old.with_sources(new) if new else old
                if isinstance(tensor.primitive, rule.kinds):
                    enter(tensor.origin)
                    replacement = rule.replace(tensor, context)
                    if replacement is not None:
                        self._replaced[tensor.serial] = replacement
                        tensor = replacement
                if tensor is not old:
                    new[old] = tensor
        if not new:
            return False
        self.roots = [new.get(root, root) for root in self.roots]
        self.order = ancestry(self.roots)
        if self._watcher:
            self._watcher(rule.name, self.roots)
        return True

    def successors(self) -> dict[int, Lazy]:
        """By the serial of a tensor that the graph has or had, what stands for it now."""
        present = {tensor.serial: tensor for tensor in self.order}
        for serial, replacement in reversed(self._replaced.items()):
            while replacement.serial not in present and replacement.serial in self._replaced:
                replacement = self._replaced[replacement.serial]
            if replacement.serial in present:
                present[serial] = present[replacement.serial]
        return present

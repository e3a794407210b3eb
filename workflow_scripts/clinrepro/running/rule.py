"""The directives of one step's rule. Their values come from the plan or, on a compute node, from a ticket."""

from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from clinrepro.planning.layout import OUTPUTS, log_of

Wildcards = Mapping[str, str]


class Rule:
    def __init__(self, step: str, is_local: bool = False, resources: tuple[str, ...] = ()) -> None:
        self.step, self.is_local = step, is_local
        self.outputs, self.log = OUTPUTS[step], log_of(step)
        self.threads = self._by_attempt("threads")
        self.resources = {name: self._by_attempt(name) for name in resources}
        self.params = {
            "spec": lambda wildcards: self.value("spec", wildcards),
            # These take `input`, so that Snakemake does not watch them for changes.
            "context": lambda wildcards, input: self.value("context", wildcards),
            "python": lambda wildcards, input: self.value("python", wildcards),
        }
        self.command = (
            f"{{params.python}} -P -m clinrepro.steps {step} {{params.spec:q}} "
            "--context {params.context:q} --log {log:q}"
        )

    def value(self, name: str, wildcards: Wildcards, attempt: int = 1) -> Any:
        raise NotImplementedError

    def inputs(self, wildcards: Wildcards) -> Any:
        return self.value("inputs", wildcards)

    def _by_attempt(self, name: str) -> Callable[[Wildcards, int], Any]:
        return lambda wildcards, attempt: self.value(name, wildcards, attempt)


def every_step(make: Callable[[str], Rule]) -> SimpleNamespace:
    """`.train` serves rule `train`."""
    return SimpleNamespace(**{step: make(step) for step in OUTPUTS})

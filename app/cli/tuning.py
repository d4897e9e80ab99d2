"""The tune command."""

import math
from collections.abc import Sequence

from clflow.app.cli.arguments import assignments
from clflow.app.cli.terminal import console, say
from clflow.dataflow import Workflow
from clflow.dataflow.comparison.tune import Tuner
from clflow.dataflow.compiler.codegen.tuning import record_of


def tune(file: str, words: Sequence[str], device: str | None, precision: str | None, allow_code: bool) -> None:
    inputs = assignments(words)
    screen = console()
    gains = []
    engine = Workflow.load(file).compile(device, precision=precision, allow_code=allow_code)._engine
    tuned = engine.settings.device
    say(f"Tuning {tuned} {tuned.full_name}", "bold", screen)
    tuner = Tuner(engine.graph, engine.settings, inputs)
    for trial in tuner.trials():
        outcome = f"left out: {trial.fault}" if trial.fault else f"{trial.ratio:.2f}× the time"
        if trial.kept:
            outcome += ", kept"
            gains.append(trial.ratio)
        say(f"  {f'{trial.parameter} {trial.value}':20}{outcome}", "green" if trial.kept else None, screen)
    tuner.remember()
    verdict = f"It now takes {math.prod(gains):.2f}× the time of the defaults" if gains else "The defaults are best"
    say(f"{verdict}. Every run on this device follows {record_of(tuned)}", "bold", screen)

"""Read NAME=VALUE arguments."""

from collections.abc import Sequence

from clflow.dataflow.errors import Problem, Problems


def assignments(words: Sequence[str]) -> dict[str, str]:
    values = {}
    problems = Problems()
    for word in words:
        name, equals, value = word.partition("=")
        if not (name and equals):
            problems.append(
                Problem(f'"{word}" is not NAME=VALUE; put no spaces around =, and quote a value with spaces')
            )
        elif name in values:
            problems.append(Problem(f'"{name}" is given twice'))
        values[name] = value
    problems.refuse()
    return values

"""Keep Python's garbage collector from pausing a program that builds large graphs."""

import gc


def collect_seldom() -> None:
    """By default it walks every library's objects again and again while a graph grows."""
    gc.freeze()
    gc.set_threshold(100_000, 10, 100)

"""Ctrl-C at a moment when Python would drop it."""

import subprocess
import sys

SCRIPT = """
import signal, time
from clflow.app.cli import interrupts

class Finalized:
    def __del__(self):
        raise KeyboardInterrupt

signal.signal(signal.SIGINT, signal.default_int_handler)
interrupts.watch()
try:
    Finalized()
    while True:
        time.sleep(0.01)
except KeyboardInterrupt:
    print("heard")
"""


def test_ctrl_c_during_a_finalizer_is_raised_again():
    ended = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=60)
    assert ended.stdout == "heard\n"

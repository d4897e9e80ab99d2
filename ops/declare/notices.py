"""Where an op tells of text that is still growing, for whoever shows it."""

import logging

# A record has the text so far, and `node` and `is_whole`. It is no part of a program's own log.
TEXT_LOG = logging.getLogger("clflow.text")
TEXT_LOG.propagate = False
TEXT_LOG.setLevel(logging.INFO)

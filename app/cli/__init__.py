"""run-workflow and clflow: parse, call, print."""

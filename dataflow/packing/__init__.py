"""Make a bundle: gather what a workflow reads, and compile it for its devices."""

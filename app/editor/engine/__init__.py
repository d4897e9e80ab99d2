"""The child processes that check and run the document. Nothing here uses Qt."""

"""The document, its edits and its picture as cards. Nothing here uses Qt."""

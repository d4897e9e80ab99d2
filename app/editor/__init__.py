"""The editor: Qt views over a Qt-free document, with the engine in child processes."""

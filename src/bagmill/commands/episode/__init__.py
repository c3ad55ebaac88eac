"""One stored episode, opened for Python and the viewer."""

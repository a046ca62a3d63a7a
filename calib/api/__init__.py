"""One module for each command, callable from Python."""

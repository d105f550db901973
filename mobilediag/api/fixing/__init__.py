"""The parts of `fix` that touch files and runtimes."""

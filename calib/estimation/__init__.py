"""What the backends share: the problem, the solver, selection, uncertainty and assessment."""

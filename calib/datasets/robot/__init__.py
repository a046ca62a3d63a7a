"""Reading a robot's tables of samples."""

"""From datasets, model files and settings to the problem that a backend is given."""

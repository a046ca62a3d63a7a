"""Your own robot: its model, its logs, and the fit that joins them."""

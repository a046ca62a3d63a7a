"""The result of a fit, its folder and its report."""

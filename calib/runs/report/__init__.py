"""A result as a page and as terminal output."""

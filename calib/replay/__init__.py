"""The replay backend: set logged states, apply logged actions, fit by least squares."""

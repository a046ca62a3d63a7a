"""Simulators that step many copies at once, each under its own parameters."""

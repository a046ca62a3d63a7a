"""Readers for every dataset format, into one episodes type, and the audit."""

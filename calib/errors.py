"""The one exception that users are meant to see."""


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the remedy; the CLI exits with 2."""

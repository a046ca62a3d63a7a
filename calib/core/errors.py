"""The exceptions that users are meant to see, and text that is safe to show them."""


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the remedy; the CLI exits with 2."""


class JobsFailed(RuntimeError):
    """Some of many runs failed, and the others were kept. The CLI exits with 1."""


def printable(text: str) -> str:
    """Names from users' files may hold control codes, which a terminal would obey."""
    return "".join(char if char.isprintable() else " " for char in text)

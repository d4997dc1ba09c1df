"""What can go wrong. A file that cannot be opened raises the usual `OSError`."""


class FdrError(Exception):
    """A log gives no answer. The message names the cause."""


class FormatError(FdrError, ValueError):
    """A file is not a log or a map, or is too damaged to read."""


class FunctionError(FdrError, LookupError):
    """A name is that of no function, or of several."""


class LogWarning(UserWarning):
    """A log is damaged or doubtful, and the answer is made of what survives."""

"""The failures that users are told about, each in one plain message."""


class CellwatchError(Exception):
    """A failure with a cause that the user can fix. The message says what was expected, what came, and a remedy."""


class InputError(CellwatchError):
    """Input that cannot be understood, or that is ambiguous."""


class LimitError(InputError):
    """Input past a stated limit."""


class NotFoundError(CellwatchError):
    """A named thing does not exist."""


class UnavailableError(CellwatchError):
    """The work cannot be done now, and may be tried again."""


class UnsupportedFormatError(InputError):
    """Input in a format that is not read."""

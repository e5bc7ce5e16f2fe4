"""The one exception that stands for a user's mistake."""


class InputError(ValueError):
    """A bad file, option or array. The message names it and the cause, and is shown without a traceback."""

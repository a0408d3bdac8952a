"""The one exception tree. A message is written for the user, and names the cause."""


class DrillyardError(Exception):
    """Any error that Drillyard raises on purpose."""


class Invalid(DrillyardError):
    """A file, setting or argument is wrong. Nothing was injected."""


class Refused(DrillyardError):
    """The request is well formed, but a safety rule forbids it."""


class Unavailable(DrillyardError):
    """A server or source cannot be reached or read. Trying again may help."""

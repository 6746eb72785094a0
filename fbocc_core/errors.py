"""Errors that are the user's to fix."""


class InputError(ValueError):
    """Bad input. The message names the cause and the cure."""


class DamagedImage(InputError):
    """Damage inside an image, which shows only once it is decoded."""

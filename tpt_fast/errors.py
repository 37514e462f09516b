"""Every error that bad input can cause. Each message names the cause."""


class TptFastError(Exception):
    """The base of all errors below."""


class ImageError(TptFastError, ValueError):
    """A picture cannot be read."""


class LabelError(TptFastError, ValueError):
    """The labels cannot be used."""


class SettingsError(TptFastError, ValueError):
    """A method, prompt or option is not valid."""


class ModelError(TptFastError):
    """The model cannot be found, downloaded or prepared."""


class DeviceError(TptFastError):
    """The device or back end that was asked for cannot be had."""

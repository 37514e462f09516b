"""Every error that bad input can cause. Each message names the cause."""


class TptFastError(Exception):
    """The base of all errors below."""


class ImageError(TptFastError, ValueError):
    """A picture cannot be read."""


class LabelError(TptFastError, ValueError):
    """The labels cannot be used."""


class SettingsError(TptFastError, ValueError):
    """A method, prompt or option is not valid."""


class StateError(TptFastError, ValueError):
    """A stream's saved state cannot be used."""


class DamagedStateError(StateError):
    """The file is no state at all, or not the one that was written."""


class SourceError(TptFastError, ValueError):
    """A video file or a camera's address cannot be used."""


class BundleError(TptFastError):
    """A bundle cannot be written or read."""


class ModelError(TptFastError):
    """The model cannot be found, downloaded or prepared."""


class UnfitPartError(ModelError):
    """The model has no form in that precision, or the form failed its check."""


class DeviceError(TptFastError):
    """The device or back end that was asked for cannot be had."""

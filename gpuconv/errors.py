"""The exceptions that a user can cause."""


class Error(Exception):
    """A mistake in the input or the set-up. The message names the cause and the remedy."""


class DivergedError(Error):
    """The loss, the gradients or the weights stopped being finite, or the network has died or exploded."""


class DeviceError(Error):
    """The device was lost, or dropped work. What it held cannot be trusted."""


class OutOfMemoryError(Error):
    """The device has no room for a buffer."""

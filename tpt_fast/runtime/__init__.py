"""The device that work runs on, and what every long job needs."""

"""Builds the parts of a model that `models.store` asks for. It runs as a process of its own."""

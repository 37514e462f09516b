"""Model names, and the cached files that a model runs from."""

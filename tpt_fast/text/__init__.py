"""Labels to features, and the prompt step."""

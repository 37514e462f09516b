"""The text tower, and the prompt step."""

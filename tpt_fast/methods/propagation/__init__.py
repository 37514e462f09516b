"""The numerics of spreading labels over pictures that look alike."""

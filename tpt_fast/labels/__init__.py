"""Labels: their names, files, examples and features."""

"""What joins a model, labels and a method into a classifier."""

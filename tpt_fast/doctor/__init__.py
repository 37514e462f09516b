"""What will run on this machine, and why."""

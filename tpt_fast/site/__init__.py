"""Cameras as one service: its plan, the file that describes it, and where its events go."""

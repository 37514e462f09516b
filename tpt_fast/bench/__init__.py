"""Timing, and the plain TPT that it compares with."""

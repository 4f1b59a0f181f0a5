"""Observers of a launch, and their reports."""

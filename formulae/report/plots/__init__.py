"""Plots on matplotlib: arrays and labels in, axes or a figure out. One file a topic."""

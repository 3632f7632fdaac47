"""Learns a blueprint from terms and data, and replays it on any rows."""

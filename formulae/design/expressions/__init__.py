"""Binding a formula's names, and evaluating its expressions on a frame."""

"""Kaplan-Meier curves, and the models that are fitted by a partial likelihood."""

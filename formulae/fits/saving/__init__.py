"""Fits as versioned JSON, without their rows."""

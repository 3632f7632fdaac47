"""Tests of terms and of nested fits."""

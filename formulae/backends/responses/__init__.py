"""Models of censored, ordered, zero-heavy and bounded responses, each by its likelihood."""

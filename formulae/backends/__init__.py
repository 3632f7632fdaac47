"""One file a model: its constructor, its `Model` and its `Fit`; and what they share."""

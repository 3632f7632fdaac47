"""Reading columns from any kind of frame, as numbers or as factors."""

"""Text to terms: the parser, the term algebra and the hierarchy principle. It sees no rows."""

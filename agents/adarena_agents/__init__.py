"""The built-in bidders, written against the SDK alone."""

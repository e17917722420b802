"""Private. Commands. Their names and flags are public; this package is not."""

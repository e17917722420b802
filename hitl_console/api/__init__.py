"""Private. The REST API. Its routes are public; this package is not."""

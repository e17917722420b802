"""Pages for notification and webhook destinations."""

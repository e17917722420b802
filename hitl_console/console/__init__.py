"""Private. Pages and sockets."""

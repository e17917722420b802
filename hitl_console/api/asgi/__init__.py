"""ASGI handlers that run API calls on a thread pool and let long polls wait without a thread."""

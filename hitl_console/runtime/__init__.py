"""Private. The only code that drives Griptape."""

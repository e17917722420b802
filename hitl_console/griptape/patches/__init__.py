"""Every change that the console makes to Griptape."""

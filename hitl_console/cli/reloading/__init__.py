"""`up --reload`: a new worker for each change to the agents' code."""

"""Private. Runs, requests, rules and the journal. All state changes go through this package."""

"""Pages for history, insights, rules, people and tokens."""

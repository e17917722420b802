"""Private. Users, roles, teams and tokens."""

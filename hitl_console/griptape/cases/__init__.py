"""People's decisions as tests of an agent. docs/guides/corrections.md is the manual."""

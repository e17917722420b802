"""A seeded run of the whole console under faults. See docs/performance.md."""

import pytest


@pytest.fixture
def stack(bare_stack):
    """No process runs yet, and a lease lapses soon."""
    bare_stack.env["HITL_LEASE_SECONDS"] = "3"
    return bare_stack

import os

import pytest


def require(found, what):
    """Skip a test whose program is missing, and say so. In CI that is a failure."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")

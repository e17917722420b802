from pathlib import Path

import pytest

from hitl_console.engine.registry import Registration
from hitl_console.griptape.cases import exporting, files, verdicts


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cases"


@pytest.fixture
def export(cast, folder):
    """Exports into `folder`, and gives all the cases there, oldest first."""

    def cases(**filters):
        cases.report = exporting.export(actor=cast.actor("audrey"), folder=folder, **filters)
        return sorted(map(files.read, files.find(folder)), key=lambda case: (case.decided_at, case.at))

    return cases


@pytest.fixture
def judge(django_db_blocker):
    def verdict(case, factory):
        with django_db_blocker.block():
            return verdicts.judge(case, Registration("custom", factory, Path(), 0))

    return verdict

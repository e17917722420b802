"""Deleting a file for real, after a person has seen a preview of it."""

import os
from pathlib import Path
from typing import Any

from attrs import define
from griptape.artifacts import InfoArtifact
from griptape.structures import Agent
from griptape.tools import BaseTool
from griptape.utils.decorators import activity
from schema import Schema

from hitl_console import register, requires_hitl

from . import scripts
from .model import model

SAMPLES = {"old-report.csv": "month,total\n2019-01,1200\n2019-02,980\n", "notes.txt": "A sample file.\n"}


def resources() -> dict[str, Path]:
    """The files in the example's own folder. A name is looked up here, so ../x cannot reach outside."""
    folder = Path(os.environ.get("HITL_DATA_DIR", ".hitl")).expanduser() / "resources"
    if not folder.exists():
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in SAMPLES.items():
            (folder / name).write_text(text)
    return {file.name: file for file in sorted(folder.iterdir())}


def preview(call: Any) -> str:
    file = resources().get(call.args["name"])
    if file is None:
        return "There is no such file, so nothing would be deleted."
    return (
        f"Would delete {file.name} ({file.stat().st_size} bytes), which begins:\n\n{file.read_text()[:200]}"
    )


@define
class CleanupTool(BaseTool):
    @activity({"description": "List the files that can be deleted."})
    def list_resources(self) -> InfoArtifact:
        return InfoArtifact(f"The files are: {', '.join(resources()) or 'none'}.")

    @activity({"description": "Delete a file for good.", "schema": Schema({"name": str})})
    @requires_hitl(summary="Delete {name}", preview=preview, risk="high", editable=False)
    def delete_resource(self, name: str) -> InfoArtifact:
        file = resources().get(name)
        if file is None:
            return InfoArtifact(f"There is no file {name}.")
        file.unlink()
        return InfoArtifact(f"Deleted {name}.")


@register("cleanup")
def cleanup() -> Agent:
    """Deletes sample files in the data folder. Try: Delete notes.txt"""
    return Agent(tools=[CleanupTool()], prompt_driver=model(scripts.cleanup))

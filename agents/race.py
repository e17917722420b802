"""A race-weekend planner: it asks which race, then uses an MCP server's calendar and a weather tool."""

import json
import sys
from pathlib import Path

from attrs import define
from griptape.artifacts import ErrorArtifact, InfoArtifact
from griptape.structures import Agent
from griptape.tools import BaseTool, MCPTool
from griptape.utils.decorators import activity
from schema import Schema

from hitl_console import AskUserTool, register

from . import scripts
from .model import model

DATA = Path(__file__).parent / "race_data"


@define
class WeatherTool(BaseTool):
    @activity(
        {"description": "The forecast for a place and date.", "schema": Schema({"place": str, "date": str})}
    )
    def forecast(self, place: str, date: str) -> InfoArtifact | ErrorArtifact:
        for race in json.loads((DATA / "sample.json").read_text())["races"]:
            if (race["place"], race["date"]) == (place, date):
                return InfoArtifact(f"The chance of rain is {race['rain']}% (sample data).")
        return ErrorArtifact(f"The sample data has no forecast for {place} on {date}.")


@register("race")
def race() -> Agent:
    """Plans a race weekend from sample data. Try: Should I bring rain gear to the race?"""
    calendar = MCPTool(
        name="Calendar",
        connection={
            "transport": "stdio",
            "command": sys.executable,
            "args": [str(DATA / "calendar_server.py")],
        },
        install_dependencies_on_init=False,
    )
    return Agent(tools=[AskUserTool(), calendar, WeatherTool()], prompt_driver=model(scripts.race))

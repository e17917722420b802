"""A small MCP server, spoken to over standard input and output."""

import json
from pathlib import Path

from mcp.server.fastmcp import FastMCP

server = FastMCP("calendar", log_level="WARNING")


@server.tool()
def find_race(name: str) -> str:
    """Find where and when a race is."""
    races = json.loads(Path(__file__).with_name("sample.json").read_text())["races"]
    for race in races:
        if race["name"].lower() in name.lower():
            return f"The {race['name']} race is in {race['place']} on {race['date']} (sample data)."
    return f"The sample calendar has only: {', '.join(race['name'] for race in races)}."


if __name__ == "__main__":
    server.run()

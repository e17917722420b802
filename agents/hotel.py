"""Booking a hotel, with the decorator: the one line that differs from plain Griptape is `@requires_hitl`."""

from attrs import define
from griptape.artifacts import InfoArtifact
from griptape.structures import Agent
from griptape.tools import BaseTool
from griptape.utils.decorators import activity
from schema import Schema

from hitl_console import register, requires_hitl

from . import scripts
from .model import model


@define
class HotelTool(BaseTool):
    @activity({"description": "Book a hotel room.", "schema": Schema({"hotel_name": str, "nights": int})})
    @requires_hitl(summary="Book the {hotel_name} for {nights} nights")
    def book(self, hotel_name: str, nights: int) -> InfoArtifact:
        return InfoArtifact(f"Booked the {hotel_name} for {nights} nights (a sample booking).")


@register("hotel")
def hotel() -> Agent:
    """Books a hotel once an operator approves. Try: Book the Hilton"""
    return Agent(tools=[HotelTool()], prompt_driver=model(scripts.hotel))

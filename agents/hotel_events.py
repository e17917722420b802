"""Booking a hotel, with events: the tool publishes one of its own and waits for the response."""

from attrs import define
from griptape.artifacts import InfoArtifact
from griptape.events import BaseEvent, EventBus
from griptape.structures import Agent
from griptape.tools import BaseTool
from griptape.utils.decorators import activity
from schema import Schema

from hitl_console import register

from . import scripts
from .model import model


@define
class NeedConfirmationEvent(BaseEvent):
    hotel_name: str


@define
class ProvideConfirmationEvent(BaseEvent):
    confirmed: bool


@define
class HotelTool(BaseTool):
    @activity({"description": "Book a hotel room.", "schema": Schema({"hotel_name": str})})
    def book(self, hotel_name: str) -> InfoArtifact:
        response = EventBus.publish_and_wait(
            NeedConfirmationEvent(hotel_name), response_event_type=ProvideConfirmationEvent
        )
        if not response.confirmed:
            return InfoArtifact(f"The {hotel_name} was not confirmed.")
        return InfoArtifact(f"Booked the {hotel_name} (a sample booking).")


@register("hotel-events")
def hotel_events() -> Agent:
    """Books a hotel once an operator confirms, and takes follow-ups. Try: Book the Marriott"""
    return Agent(tools=[HotelTool()], prompt_driver=model(scripts.hotel_events))

"""An agent whose tool has spans of its own, and which may also use Griptape's driver."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
from griptape.drivers.observability.open_telemetry import OpenTelemetryObservabilityDriver
from griptape.observability import Observability
from griptape.structures import Agent
from griptape.tools import BaseTool
from griptape.utils.decorators import activity
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from hitl_console import register, requires_hitl
from hitl_console.testing import ScriptedPromptDriver, call

tracer = trace.get_tracer("shop")
HTTPXClientInstrumentor().instrument()
if os.environ.get("WITH_GRIPTAPES_DRIVER"):
    driver = OpenTelemetryObservabilityDriver(span_processor=SimpleSpanProcessor(OTLPSpanExporter()))
    Observability(observability_driver=driver).__enter__()


@tracer.start_as_current_span("in a pool")
def fail():
    raise ValueError("PRIVATE")


class Bank(BaseTool):
    @activity({"description": "Looks."})
    def look(self):
        return "Enough."

    @activity({"description": "Pays."})
    @requires_hitl
    def pay(self):
        trace.get_current_span().set_attribute("shop.region", "eu")
        with tracer.start_as_current_span("charge", attributes={"db.password": "hunter2-and-more"}):
            httpx.get(f"{os.environ['HITL_BASE_URL']}/healthz")
            with ThreadPoolExecutor() as pool, suppress(ValueError):
                pool.submit(fail).result()
        return "Paid."


@register("bank")
def bank():
    model = ScriptedPromptDriver([call("Bank.look"), call("Bank.pay"), "Done."])
    return Agent(tools=[Bank()], prompt_driver=model)

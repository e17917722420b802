import sys

import pytest

from hitl_console.core.tracing import process


@pytest.mark.parametrize(
    "env",
    [{"OTEL_SDK_DISABLED": "TRUE"}, {"OTEL_TRACES_EXPORTER": "none"}, {"OTEL_EXPORTER_OTLP_ENDPOINT": ""}],
)
def test_tracing_can_be_off_without_a_word(trace_with, caplog, env):
    trace_with(OTEL_SERVICE_NAME="shop", **env)

    assert (process.sender, caplog.text) == (None, "")


@pytest.mark.parametrize(
    ("env", "hint"),
    [
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "must be http/protobuf"),
        ({"OTEL_TRACES_EXPORTER": "zipkin"}, "must be otlp or none"),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "collector"}, "must start with http://"),
        ({"OTEL_ATTRIBUTE_COUNT_LIMIT": "many"}, "OTEL_ATTRIBUTE_COUNT_LIMIT must be"),
    ],
)
def test_a_wrong_variable_is_named_and_stops_nothing(trace_with, caplog, env, hint):
    trace_with(**env)

    assert process.sender is None
    assert hint in caplog.text


def test_a_missing_extra_is_named(trace_with, caplog, monkeypatch):
    monkeypatch.delitem(sys.modules, "hitl_console.core.tracing.sdk", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    trace_with()

    assert process.sender is None
    assert "hitl-console[otel]" in caplog.text


def test_the_standard_variables_name_the_service_and_sign_in(collector, sent, trace_with):
    trace_with(
        OTEL_SERVICE_NAME="shop",
        OTEL_RESOURCE_ATTRIBUTES="deployment.environment.name=staging",
        OTEL_EXPORTER_OTLP_HEADERS="x-api-key=open-sesame",
    )
    sent()

    resource = collector.spans[0].resource
    assert (resource["service.name"], resource["deployment.environment.name"]) == ("shop", "staging")
    assert collector.headers[0]["x-api-key"] == "open-sesame"

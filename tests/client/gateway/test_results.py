"""A result reaches the history, and an approver's words the model, whatever form the result has."""

import copy

import jsonschema
import pytest

from hitl_client._commands.mcp import remarks
from hitl_console.core.models import Request
from tests.client.gateway.driving import ended, pending
from tests.support.engine import decide
from tests.support.waiting import wait_until

CLOSED = {"type": "object", "properties": {"n": {"type": "integer"}}, "additionalProperties": False}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (CLOSED, {"n": 1}, {"m": 1}),
        ({"type": "object", "required": ["n"]}, {"n": 1}, {}),
        ({"type": "object", "additionalProperties": {"type": "integer"}}, {"n": 1}, {"n": "1"}),
        ({"type": "object", "unevaluatedProperties": False}, {}, {"n": 1}),
        ({"type": "object", "$ref": "#/$defs/it", "$defs": {"it": CLOSED}}, {"n": 1}, {"m": 1}),
        ({"type": "object", "oneOf": [CLOSED, {"required": ["m"]}]}, {"n": 1}, {"n": "1"}),
        ({"type": "object", "propertyNames": {"maxLength": 1}}, {"n": 1}, {"nn": 1}),
        ({"type": "array", "items": {"$ref": "#"}}, [[]], [1]),
    ],
)
def test_the_listed_schema_takes_a_remark_and_is_as_strict_without_one(schema, good, bad):
    remarks.make_room(tool := {"outputSchema": copy.deepcopy(schema)})
    remarks.add(result := {"structuredContent": good}, "Less.")
    validator = jsonschema.Draft202012Validator(tool["outputSchema"])
    assert result["structuredContent"]["hitl_console_note"] == result["content"][0]["text"] == "Less."
    assert [validator.is_valid(each) for each in (result["structuredContent"], good, bad)] == [
        True,
        True,
        False,
    ]


@pytest.mark.databases("sqlite")
def test_a_reply_that_is_not_strictly_json_is_reported_and_passed_on_as_it_came(gateway, cast):
    relay = gateway()
    reply = '{"id":%s,"result":{"content":[{"type":"text","text":"%s"}]%s}}'
    for number, line, kept in [
        (1, reply % (1, "caf\udce9", ""), "caf\ufffd"),
        (2, "\ufeff" + reply % (2, "a\tb", ""), "a\tb"),
        (3.0, reply % (3, "big", ',"n":' + "9" * 5000), "big"),
        (4, "[%s]" % (reply % (4, r"half \ud83d \u0000", "")), "half "),
    ]:
        relay.call(number, reply=None, case=number)
        request = decide(cast.actor("olive"), pending())
        wait_until(lambda: len(relay.calls_at_server()) == Request.objects.count())
        relay.send({"method": "say", "params": {"line": line}})
        assert relay.process.stdout.readline() == line.encode(errors="surrogateescape") + b"\n"
        status, result = ended(request)
        assert (status, result[: len(kept)]) == ("succeeded", kept)

"""What a server says of a tool, or fails to say, decides which rules may let its calls through."""

import json

import pytest

from hitl_console.core import rules
from hitl_console.core.models import Request
from tests.client.gateway.driving import pending
from tests.support.engine import decide

pytestmark = pytest.mark.databases("sqlite")


def page(cursor=None, **annotations):
    tools = [{"name": name, "annotations": hints} for name, hints in annotations.items()]
    return {"result": {"tools": tools, "nextCursor": cursor}}


def test_only_a_tool_that_is_said_to_be_harmless_passes_a_broad_rule(gateway, cast):
    for tool in ("bank", "bank.named", "bank.unlisted"):
        rules.create_rule(actor=cast.actor("ada"), spec=rules.RuleSpec(tool, "allow", tool=tool))
    first = page(
        "", look={"readOnlyHint": True}, plain=None, named={"title": "N"}, odd={"destructiveHint": "no"}
    )
    last = page(
        "", wipe={"destructiveHint": True}, add={"destructiveHint": False}, twice={"readOnlyHint": True}
    )
    last["result"]["tools"].insert(0, {"name": "twice"})
    relay = gateway("--hold", "0", LISTING=json.dumps({"first": first, "": last}))
    for name in ("add", "look", "named", "plain", "wipe", "odd", "twice", "unlisted"):
        relay.call(name, name)
        relay.reply()
    assert {
        each.activity: (each.automatic, each.risk, bool(each.preview)) for each in Request.objects.all()
    } == {
        **dict.fromkeys(["add", "look", "named"], (True, "medium", False)),
        "plain": (False, "medium", False),
        "wipe": (False, "high", False),
        **dict.fromkeys(["odd", "twice", "unlisted"], (False, "high", True)),
    }
    assert "only a rule that names bank.plain" in Request.objects.get(activity="plain").held_because[0]
    Request.objects.filter(status="pending").delete()

    for listing in ({"first": {"error": {"code": 1, "message": "No."}}}, {}):
        unread = gateway("--team", "finance", LISTING=json.dumps(listing))
        unread.call(1, "named")
        request = pending()
        assert (request.risk, request.team) == ("high", "finance")
        assert "could not read this tool's definition" in request.preview
        decide(cast.actor("fay"), request, "deny")
        assert unread.reply()["result"]["isError"]

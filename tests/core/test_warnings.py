import re
from types import SimpleNamespace

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from hitl_console.base.values import leaves
from hitl_console.cli.terminal import Terminal
from hitl_console.core.models import Request, Rule
from hitl_console.core.requests import teamwork
from hitl_console.core.requests.warnings import Code, warnings_for, warnings_of, warnings_of_edit
from hitl_console.notifications.slack import blocks
from tests.support.evidence import DIFF
from tests.web.helpers import decide
from tests.web.visiting import ask, post_decision, typed, visitor, words

# Only a recovery can have a conflict, and only a run later messages.
CODES = set(Code) - {Code.CONFLICT, Code.LATER_MESSAGES}


def worrying(cast, order="A-1"):
    """A request with every warning."""
    arguments = {"order": f"{order}\u202e", "amount": 50, "pin": "hunter2", "note": "hunter2"}
    options = {"redact": ["pin"], "evidence": [DIFF]}
    request = ask(cast, arguments=arguments | {"amount": 60}, min_approvals=2, **options)
    decide(cast, request, by="fay", arguments=request.arguments | {"amount": 50})
    decide(cast, ask(cast, arguments=arguments, **options), by="fay")
    decide(cast, ask(cast, arguments=arguments, **options), "deny", by="fay")
    ask(cast, arguments=arguments, **options)
    teamwork.assign(actor=cast.actor("oscar"), request_id=request.pk, user="oscar")
    teamwork.add_comment(actor=cast.actor("oscar"), request_id=request.pk, text="STOP, fraud")
    Request.objects.filter(pk=request.pk).update(may_have_run=True)
    return Request.objects.get(pk=request.pk)


def add_rules():
    Rule.objects.create(name="No refunds", effect="deny", condition="args.amount > 1")
    Rule.objects.create(name="Broken", effect="require", condition="args.missing.part > 1")


def codes(actor, request):
    return {warning.code for warning in warnings_of(actor, request)}


def test_every_warning_shows_in_the_pane_in_the_terminal_and_in_slack(cast, capsys, monkeypatch):
    request = worrying(cast)
    add_rules()
    found = warnings_of(cast.actor("olive"), request)
    assert {warning.code for warning in found} == CODES

    page = words(visitor(cast, "olive").get(f"/requests/{request.pk}/detail/"))
    top, _, rest = page.partition("Exact call")
    assert [each.text for each in found if each.text not in top or each.label not in rest] == []

    monkeypatch.setattr("sys.stdin", None)
    with pytest.raises(EOFError):
        Terminal(cast.actor("olive"))._present(request)
    printed = capsys.readouterr().err
    assert [each.code for each in found if each.text not in printed] == [Code.COMMENTS]
    assert "Warning: oscar commented: STOP, fraud" in printed

    for_a_channel = warnings_of(None, request)
    assert {warning.code for warning in for_a_channel} == CODES
    posted = "\n".join(map(str, leaves(blocks.message(request))))
    assert [each.code for each in for_a_channel if each.text not in posted] == []


def test_a_warning_tells_only_what_its_reader_may_know(cast):
    request = worrying(cast)
    add_rules()
    for name in ("oscar", "rita"):
        assert CODES - codes(cast.actor(name), request) == {Code.COMMENTS, Code.ASSIGNED}
    assert codes(None, request) == CODES
    in_a_channel = " ".join(warning.text for warning in warnings_of(None, request))
    assert [word for word in ("fraud", "fay", "No refunds", "Broken") if word in in_a_channel] == []


def test_an_identical_call_of_another_team_warns_only_those_who_may_see_it(cast):
    ask(cast, team="finance")
    request = ask(cast)
    assert codes(cast.actor("fay"), request) == {Code.IDENTICAL_WAITING}
    assert codes(cast.actor("olive"), request) == codes(None, request) == set()


def test_many_requests_take_as_many_queries_as_one(cast):
    requests = [worrying(cast, f"A-{number}") for number in range(3)]
    add_rules()
    olive = cast.actor("olive")
    for some in (requests[:1], requests):
        with CaptureQueriesContext(connection) as captured:
            found = warnings_for(olive, some)
        assert [len(each) for each in found.values()] == [len(CODES)] * len(some)
        assert len(captured) <= 10


def test_an_edit_into_a_duplicate_is_approved_only_once_its_own_warning_was_shown(cast):
    for amount in (30, 300):
        decide(cast, ask(cast, arguments={"order": "A-1", "amount": amount}), by="fay")
    request, olive = ask(cast, arguments={"order": "A-1", "amount": 300}), visitor(cast, "olive")

    def compare(amount):
        return olive.post(f"/requests/{request.pk}/compare/", typed(order="A-1", amount=amount))

    def marks(response):
        return re.findall(r'name="warned" value="(.*?)"', response.text)

    assert "identical" not in words(compare("31"))
    assert "With your edits: An identical call was approved by fay" in words(compare("30"))
    edit, seen = typed(order="A-1", amount="30"), marks(olive.get(f"/requests/{request.pk}/detail/"))
    assert post_decision(olive, request, **edit, warned=seen).json()["code"] == "not_warned"
    assert (request.status, request.arguments["amount"]) == ("pending", 300)
    post_decision(olive, request, **edit, warned=seen + marks(compare("30")))
    assert (request.status, request.arguments["amount"]) == ("approved", 30)


def test_the_terminal_asks_again_after_an_edit_into_a_duplicate(cast, capsys, monkeypatch):
    decide(cast, ask(cast, arguments={"amount": 30}), by="fay")
    request, lines = ask(cast, arguments={"amount": 300}), iter(["e", '{"amount": 30}', "d", "Paid"])
    monkeypatch.setattr("sys.stdin", SimpleNamespace(isatty=lambda: True))
    monkeypatch.setattr(Terminal, "_read", lambda *_: next(lines))
    Terminal(cast.actor("olive"))._present(request)
    assert "Warning: With your edit: An identical call was approved by fay" in capsys.readouterr().err
    assert Request.objects.get(pk=request.pk).status == "denied"


def test_an_edit_warns_of_what_it_brings_and_confirms_no_guess_at_a_secret(cast):
    ask(cast, arguments={"amount": 30, "pin": "hunter2"}, redact=["pin"])
    request = ask(cast, arguments={"amount": 300, "pin": "hunter2"}, redact=["pin"])
    request.editable = ["amount", "pin"]

    def of_edit(**changes):
        found = warnings_of_edit(cast.actor("olive"), request, request.arguments | changes)
        return [warning.code for warning in found]

    assert of_edit(amount=30) == [Code.IDENTICAL_WAITING]
    assert of_edit(amount=30, pin="hunter2") == of_edit(amount=30, pin="hunter3") == []
    assert of_edit(amount="3\u202e0") == [Code.INVISIBLE]

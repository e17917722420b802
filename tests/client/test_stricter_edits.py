"""An option that is a function is worked out again for an edit, and a mistaken `ignore` shows no secret."""

import pytest

from hitl_client import Client, Denied
from hitl_client._functions.stricter import lacking
from hitl_client.testing import FakeConsole

OPTIONS = {
    "min_approvals": (1, 2),
    "team": ("support", "finance"),
    "stages": ([{"team": "leads"}], [{"team": "leads"}, {"team": "finance", "min_approvals": 2}]),
    "risk": ("low", "high"),
    "on_behalf_of": ("kim", "olive"),
}


def gated(client, option, **more):
    small, large = OPTIONS[option]

    @client.requires_hitl(**{option: lambda call: large if call.args["amount"] > 500 else small}, **more)
    def refund(amount: int) -> str:
        return f"Refunded {amount}."

    return refund


@pytest.mark.parametrize("option", OPTIONS)
def test_an_edit_that_needs_more_is_asked_again(option):
    with FakeConsole(patience=2) as console, Client() as client:
        first = console.expect("refund", {"amount": 30}).approve(edit={"amount": 5000})
        second = console.expect("refund", {"amount": 5000}).deny()
        with pytest.raises(Denied):
            gated(client, option)(30)
    assert (first.execution, second.asked[option]) == ("skipped", OPTIONS[option][1])


def test_the_second_approval_runs_once_under_a_key_and_the_model_hears_of_the_edit():
    with FakeConsole(patience=2) as console, Client() as client:
        console.expect("refund", {"amount": 30}).approve(edit={"amount": 5000})
        console.expect("refund", {"amount": 5000}).approve()
        refund = gated(client, "min_approvals", key=lambda call: "A-1", on_refusal="return")
        assert (
            refund(30) == "Refunded 5000.\n\nBefore this call ran, a person changed amount from 30 to 5000."
        )
        assert "was started before" in refund(30)


@pytest.mark.parametrize(("asked", "edited"), [(30, 40), (5000, 30)])
def test_an_edit_that_needs_no_more_runs(asked, edited):
    with FakeConsole() as console, Client() as client:
        console.expect("refund").approve(edit={"amount": edited})
        assert gated(client, "min_approvals")(asked) == f"Refunded {edited}."


@pytest.mark.parametrize(
    ("edited", "lacks"),
    [
        ([{"team": "finance"}], ""),
        ([{}, {"min_approvals": 2}], ""),
        (None, ""),
        ([{"team": "finance"}, {"team": "leads"}], "the team leads"),
        ([{"team": "finance", "min_approvals": 3}], "3 people in finance"),
        ([{}, {}, {}], "one more person"),
    ],
)
def test_an_edits_stages_must_all_be_among_those_that_were_passed_and_in_their_order(edited, lacks):
    assert lacking({"stages": OPTIONS["stages"][1]}, {"stages": edited}) == lacks


def test_stages_that_cannot_be_worked_out_go_to_admins():
    with FakeConsole() as console, Client() as client:
        request = console.expect("pay").approve()
        client.requires_hitl(tool="pay", stages=lambda call: ["leads"])(lambda: None)()
        with pytest.raises(ValueError, match="stages cannot go with team"):
            client.requires_hitl(stages=lambda call: None, team="leads")(lambda: None)
    assert (request.asked["team"], "stages" in request.asked) == ("(admins)", False)


def test_an_ignored_keyword_is_not_shown_and_outlives_an_edit():
    with FakeConsole() as console, Client() as client:
        request = console.expect("send").approve(edit={"more": {"to": "Ann"}})
        send = client.requires_hitl(tool="send", ignore=["api_key"])(lambda **more: more)
        assert send(to="Kim", api_key="hunter2") == {"to": "Ann", "api_key": "hunter2"}
    assert request.asked["arguments"] == {"more": {"to": "Kim"}}


def test_a_misspelt_name_in_ignore_is_refused():
    with Client(token="any") as client, pytest.raises(TypeError, match="'api_kye', which is no argument"):
        client.requires_hitl(ignore=["api_kye"])(lambda order, api_key: None)

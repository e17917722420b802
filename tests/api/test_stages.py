import pytest

from tests.api.calls import refusal

pytestmark = pytest.mark.databases("sqlite")
STAGES = [{"team": "legal"}, {"team": "finance", "min_approvals": 2}]


def test_a_request_goes_through_its_stages(asker, caller):
    request = asker.ask(stages=STAGES)
    assert refusal(caller("fay").decide(request, "approve")) == (404, "not_found")
    caller("lee").decide(request, "approve")
    reply = caller("fay").decide(request, "approve").json()
    assert reply["stages"] == [
        {"teams": ["legal"], "min_approvals": 1, "approvals": 1, "status": "complete"},
        {"teams": ["finance"], "min_approvals": 2, "approvals": 1, "status": "open"},
    ]
    assert (reply["team"], reply["min_approvals"], asker.pending()) == ("finance", 2, [asker.read(request)])
    assert [vote["teams"] for vote in reply["votes"]] == [["legal"], ["finance"]]
    assert refusal(asker.act(request, "start")) == (409, "request_pending")
    caller("finn").decide(request, "approve")
    assert [stage["approvals"] for stage in asker.act(request, "start").json()["stages"]] == [1, 2]


def test_bad_stages_are_refused_by_their_field(asker):
    for fields, field in [
        ({"stages": STAGES, "team": "legal"}, "stages"),
        ({"stages": STAGES, "min_approvals": 2}, "stages"),
        ({"stages": STAGES, "kind": "question", "summary": "Why?"}, "stages"),
        ({"stages": [{}] * 100}, "stages"),
        ({"stages": [{}, {"min_approvals": 0}]}, "stages.1.min_approvals"),
        ({"stages": [{"teams": ["legal"]}]}, "stages.0.teams"),
    ]:
        response = asker.post("/requests", json={"tool": "refund", "arguments": {}, **fields})
        assert (response.status_code, list(response.json()["fields"])) == (422, [field])
    assert asker.pending() == []

"""Every adapter, with its real framework and a scripted model, against a real console."""

import json
import re
import subprocess
import sys

import pytest

from hitl_console.core.models import Request
from tests.support.evidence import TABLE
from tests.support.stack import ROOT
from tests.support.waiting import wait_until

pytestmark = pytest.mark.databases("sqlite")
EDITED = "Before this call ran, a person changed amount from 120 to 80."


def refund(order, amount=120):
    return ["refund", {"order": order, "amount": amount}]


def decide(decider, request, action, feedback="", **edit):
    fields = {"arguments": request["arguments"] | edit} if edit else {}
    reply = decider.decide(request, action, feedback=feedback, **fields)
    assert reply.status_code == 200, reply.text


def ids(requests):
    return sorted(request["id"] for request in requests)


def test_parallel_calls_with_mixed_decisions_act_once_however_often_they_are_resumed(agent, decider, asker):
    agent.script = [
        [*map(refund, "ABC"), ["book", {"day": "2030-01-07"}], ["look_up", {"order": "A"}]],
    ]
    agent.tools["refund"] = {"summary": "Refund {amount} on {order}", "risk": "low", "preview": "3 rows"}
    agent.tools["refund"]["evidence"] = [TABLE]
    waiting = agent("start")["pending"]
    asked = {request["arguments"].get("order", "book"): request for request in decider.pending()}
    assert (len(waiting), sorted(waiting)) == (4, ids(asked.values()))
    assert (asked["A"]["summary"], asked["A"]["risk"]) == ("Refund 120 on A", "low")
    assert asked["A"]["evidence"] == [TABLE]
    misfit = decider.decide(asked["A"], "approve", arguments={"order": "A", "amount": "lots"})
    assert misfit.status_code == 422

    decide(decider, asked["A"], "approve", "Be kind.", amount=80)
    decide(decider, asked["B"], "deny", "Ask for a photo.")
    asker.act(asked["C"], "cancel")
    assert agent("check") == {"pending": [asked["book"]["id"]]}
    assert "TimedOut" in agent("resume")["error"]
    decide(decider, asked["book"], "approve", day="2030-01-08")
    assert agent("check") == {"pending": []}
    assert decider.read(asked["A"])["execution"]["status"] == "not_started"

    # A deploy in the meantime must neither strand the run nor let the denied call through.
    agent.tools["refund"] = {"preview": "4 rows", "above": 1000}
    state = agent.folder / "one.state"
    saved = state.read_bytes()
    for _ in range(2):
        state.write_bytes(saved)
        told = agent("resume")["told"]
        assert {
            f"Refunded 80 on A.\n\n{EDITED}\nFeedback from the person who approved it: Be kind.",
            "The call was denied and not run. Feedback: Ask for a photo.",
            "The request was withdrawn, so the call was not run.",
            "Found A.",
        } < set(told)
        assert re.search("Booked Tuesday.*changed day from", " ".join(told), re.DOTALL)
        assert [each for each in agent.actions if each != "Found A."] == [
            "Booked Tuesday.",
            "Refunded 80 on A.",
        ]
    assert decider.read(asked["A"])["execution"] == {"status": "succeeded", "result": "Refunded 80 on A."}
    assert len(decider.everything("/requests")) == 4


def test_only_the_console_s_approval_of_that_very_call_runs_it(agent, framework, web, decider):
    agent.script = [[refund("A")], [refund("A")]]
    [first], [other] = agent("start")["pending"], agent("start", "two")["pending"]
    assert first != other

    forced = agent("force", "two")
    if framework == "openai_agents":
        assert [text.partition(" at ")[0] for text in forced["told"]] == [
            "The call was not run: nobody had approved it"
        ] * 2
    elif framework == "adk":
        assert "resumed before anyone decided" in forced["error"]
    else:
        assert forced == {"pending": [other]}
    assert agent.actions == []

    decide(decider, decider.read({"id": first}), "approve")
    [second] = agent("resume")["pending"]
    assert second not in (first, other)
    assert Request.objects.get(pk=second).transcript[0] == {
        "role": "user",
        "text": "Refund my order, please.",
    }
    assert "Refunded 120 on A." in Request.objects.get(pk=second).transcript[-1]["text"]
    decide(decider, decider.read({"id": second}), "approve")
    web.kill(web.web)
    for verb, run in [("start", "three"), ("force", "one")]:
        assert "Unreachable" in agent(verb, run)["error"]
    assert agent.actions == ["Refunded 120 on A."]
    web.start_web()
    assert agent("resume")["told"] == agent.actions == ["Refunded 120 on A."] * 2

    if framework == "openai_agents":
        assert decider.read({"id": other})["status"] == "cancelled"
    else:
        decide(decider, decider.read({"id": other}), "deny")
    assert other not in agent("resume", "two")["pending"]
    assert len(agent.actions) == 2

    # Pydantic AI has no agents within agents that it can pause.
    if framework != "pydantic_ai":
        agent.script = [[refund("B")]]
        [inner] = agent("start", "nested")["pending"]
        decide(decider, decider.read({"id": inner}), "approve", amount=80)
        assert agent("resume", "nested") == {"told": [f"Refunded 80 on B.\n\n{EDITED}"]}


def test_rules_expiry_failures_and_waiting_in_one_process(agent, framework, decider, admin):
    admin.rule(effect="allow", tool="refund", condition="args.amount == 30")
    admin.rule(name="Too much", effect="deny", tool="refund", condition="args.amount == 9000")
    agent.tools["refund"] = {"above": 10}
    agent.script = [[refund("A", 5), refund("B", 30), refund("C", 9000)]]
    unasked, allowed, denied = agent("start", "rules")["told"]
    assert [allowed, unasked] == agent.actions == ["Refunded 30 on B.", "Refunded 5 on A."]
    assert denied.startswith("The call was denied and not run.")
    assert len(decider.everything("/requests")) == 2

    agent.script = [[refund("broken", 30)]]
    outcome = agent("start", "failure")
    # Each framework treats the exception as it would with no gate.
    assert ("told" in outcome) if framework == "openai_agents" else ("bank is closed" in outcome["error"])
    [broken] = [each for each in decider.everything("/requests") if each["arguments"]["order"] == "broken"]
    assert broken["execution"] == {"status": "failed", "result": "RuntimeError: The bank is closed."}

    agent.script = [[["book", {"day": "2030-01-07"}]]]
    [unfit] = agent("start", "bad edit")["pending"]
    decide(decider, decider.read({"id": unfit}), "approve", day="soon")
    outcome = agent("resume", "bad edit")
    assert decider.read({"id": unfit})["execution"]["status"] == "failed"
    # ADK hands the text to the tool, which raises.
    assert "soon" in outcome["error"] if framework == "adk" else "changed day from" in outcome["told"][0]

    agent.script, agent.options = [[refund("D")]], {"wait": True}
    agent.send("start", "waits")
    decide(decider, *wait_until(decider.pending), "approve", amount=80)
    assert agent.reply() == {"told": [f"Refunded 80 on D.\n\n{EDITED}"]}

    agent.options = {"wait": True, "timeout": 0}
    assert agent("start", "gives up") == {"told": ["The request was withdrawn, so the call was not run."]}
    assert decider.pending() == []

    agent.options = {"expires_in": 1}
    outcome = agent("start", "expires")
    if "pending" in outcome:
        wait_until(lambda: agent("check", "expires") == {"pending": []})
        outcome = agent("resume", "expires")
    assert outcome == {"told": ["The request expired, so the call was not run."]}
    assert len(agent.actions) == 3

    agent.options = {"timeout": 5}
    assert "`timeout` needs `wait=True`" in agent("start", "bad option")["error"]


def test_an_unknown_name_lets_no_tool_run_unless_it_is_optional(agent):
    agent.script = [[refund("A"), ["book", {"day": "2030-01-07"}]]]
    for tools in ({"refnud": {}, "book": {}}, {"refund": {}, "reserve": {}}):
        agent.tools = tools
        assert re.search("There is no tool '(refnud|reserve)' to gate", agent("start", min(tools))["error"])
    agent.tools = {"refund": {}, "book": {"optional": True}, "close_account": {"optional": True}}
    assert len(agent("start")["pending"]) == 2
    assert agent.actions == []


def test_an_edit_that_needs_more_people_does_not_run(agent, decider):
    agent.tools["refund"] = {"above": 10, "two_above": 500}
    agent.script = [[refund("A"), refund("B"), refund("C", 5)]]
    agent("start")
    for request in decider.pending():
        decide(decider, request, "approve", amount={"A": 5000, "B": 80}[request["arguments"]["order"]])
    told = agent("resume")["told"]
    assert agent.actions == ["Refunded 5 on C.", "Refunded 80 on B."]
    assert any(
        re.search("needs 2 people.*120 to 5000.*make the edited call", each, re.DOTALL) for each in told
    )


def left_behind(decider):
    requests = decider.everything("/requests")
    unused = [each for each in requests if each["execution"]["status"] == "not_started"]
    return ids(each for each in unused if each["status"] in ("pending", "approved"))


def test_a_run_that_fails_or_is_cancelled_leaves_no_request_behind(agent, framework, decider):
    def interrupt(verb, run, signal):
        agent.send(verb, run)
        wait_until(decider.pending)
        (agent.folder / signal).touch()
        return agent.reply()

    agent.script, agent.options = [[refund("A")]], {"wait": True}
    assert interrupt("cancel", "waits", "cancel") == {"cancelled": True}
    assert left_behind(decider) == []

    agent.options = {}
    if framework != "openai_agents":
        error = agent("start", "cannot pause")["error"]
        assert re.search("needs a checkpointer|DeferredToolRequests|inside an `AgentTool`", error)
        assert left_behind(decider) == []

    agent.script = [[refund("A"), ["audit", {}]]]
    if framework in ("langchain", "langgraph"):
        # A graph that fails keeps its pause, and can be resumed. One that waits has none.
        agent.options = {"wait": True}
    if framework == "langgraph":
        # No tool of its turn runs until all are decided.
        agent.script = [[refund("A"), refund("B")]]
        agent.send("cancel", "two")
        decide(decider, *wait_until(decider.pending), "approve")
        wait_until(decider.pending)
        (agent.folder / "cancel").touch()
        assert agent.reply() == {"cancelled": True}
    else:
        for run in ("fails", "streamed")[: 1 + (framework == "openai_agents")]:
            assert "The books are lost" in interrupt("start", run, "fail")["error"]
            assert left_behind(decider) == []
        assert interrupt("cancel", "busy", "cancel") == {"cancelled": True}
    assert (left_behind(decider), agent.actions) == ([], [])


def test_an_outer_run_that_fails_withdraws_the_requests_of_an_agent_that_it_uses_as_a_tool(
    agent, framework, decider
):
    if framework != "openai_agents":
        pytest.skip("Elsewhere, such an agent cannot pause, or its pause is saved at once")
    agent.script = [[refund("A")]]
    for verb, run in [("start", "outer"), ("start", "outer deep streamed"), ("cancel", "outer")]:
        agent.send(verb, run)
        wait_until(decider.pending)
        (agent.folder / "asked").touch()
        wait_until((agent.folder / "paused").exists)
        (agent.folder / "paused").unlink()
        assert len(decider.pending()) == 1
        (agent.folder / ("fail" if verb == "start" else "cancel")).touch()
        reply = agent.reply()
        assert reply.get("cancelled") or "The books are lost" in reply["error"]
        assert left_behind(decider) == [], run

    # If the inner run fails, the outer one goes on.
    agent.script = [[refund("A"), ["audit", {}]]]
    agent.send("start", "nested")
    wait_until(decider.pending)
    (agent.folder / "fail").touch()
    agent.reply()
    assert left_behind(decider) == []


def test_a_graph_keeps_its_pause_when_it_is_invoked_again_without_an_answer(agent, framework, decider):
    if framework not in ("langchain", "langgraph"):
        pytest.skip("Only LangGraph has threads")
    agent.script = [[refund("A")]]
    [first] = agent("start", "nested")["pending"]
    assert agent("force", "nested") == {"pending": [first]}
    [second] = agent("start", "nested")["pending"]
    assert left_behind(decider) == [second] != [first]


def test_a_run_that_goes_on_without_its_call_leaves_no_request_behind(agent, framework, decider):
    agent.script = [[refund("A"), refund("B")]]
    others = agent("start", "other")["pending"]
    verbs = {"rejected": "reject", "given up": "withdraw"}
    verbs |= {"streamed": "reject", "nested": "reject"} if framework == "openai_agents" else {}
    if framework in ("langchain", "langgraph"):
        verbs |= dict.fromkeys(["nested", "blocking nested", "updated"], "reject")
    for run, verb in verbs.items():
        approved, _ = agent("start", run)["pending"]
        decide(decider, decider.read({"id": approved}), "approve")
        assert "error" not in agent(verb, run)
        assert left_behind(decider) == sorted(others)

    if framework == "pydantic_ai":
        agent.script = [[refund("A"), ["conclude", {"words": "[]"}]]]
        assert agent("start", "concludes") == {"told": []}
    if framework == "openai_agents":
        agent("start", "one turn")
        assert agent("reject", "one turn") == {"told": "No."}
        agent.script = [[refund("A", 900)]]
        [guarded] = agent("start", "guarded")["pending"]
        decide(decider, decider.read({"id": guarded}), "approve")
        assert agent("resume", "guarded") == {"told": ["Over the ceiling."]}
    assert (left_behind(decider), agent.actions) == (sorted(others), [])


def test_an_edit_passes_the_application_s_own_guard(agent, framework, decider):
    runs = {"langgraph": [], "pydantic_ai": ["guarded"], "openai_agents": ["guarded"]}
    if not (runs := runs.get(framework, ["guarded", "guarded later"])):
        pytest.skip("`tool_node` takes no middleware")
    edits = {"A": 80, "B": 5000} | ({"C": 400} if len(runs) > 1 else {})
    agent.script = [list(map(refund, edits))]
    for run in runs:
        agent("start", run)
        asked = {request["arguments"]["order"]: request for request in decider.pending()}
        for order, amount in edits.items():
            decide(decider, asked[order], "approve", amount=amount)
        _, refused, *capped = agent("resume", run)["told"]
        assert re.search("not run, as a check refused its edited arguments.*Over the ceiling", refused)
        assert all("it would change amount" in each for each in capped)
        execution = decider.read(asked["B"])["execution"]
        assert (execution["status"], "Over the ceiling" in execution["result"]) == ("failed", True)
    assert agent.actions == ["Refunded 80 on A."] * len(runs)


@pytest.fixture
def approve(agent, decider):
    """Takes a run through one approval. Gives the amount shown, what ran and what the model was told."""

    def approve(run, **edit):
        (agent.folder / "actions").unlink(missing_ok=True)
        agent("start", run)
        [request] = decider.pending()
        decide(decider, request, "approve", **edit)
        [told] = agent("resume", run)["told"]
        assert decider.read(request)["execution"]["status"] == ("succeeded" if agent.actions else "failed")
        return request["arguments"]["amount"], agent.actions, told

    agent.script, agent.tools = [[refund("A")]], {"refund": {}}
    return approve


def test_a_hook_changes_a_call_before_people_see_it_or_nothing_runs(agent, approve, framework, decider):
    if framework == "langgraph":
        pytest.skip("`tool_node` takes no middleware")
    if framework == "openai_agents":
        # Its hook comes after the approval.
        agent("start", "doubled")
        decide(decider, *decider.pending(), "approve")
        assert agent("resume", "doubled")["told"][0].startswith("The call was not run")
        assert (agent.actions, left_behind(decider)) == ([], [])
        return
    hooks = ["Before", "Around", "BeforeValidation", "AfterValidation", "args_validator"]
    for run in hooks if framework == "pydantic_ai" else ["doubled"]:
        assert approve(run)[:2] == (240, ["Refunded 240 on A."]), run


def test_in_pydantic_ai_nothing_changes_or_repeats_a_call_after_its_approval(approve, framework):
    if framework != "pydantic_ai":
        pytest.skip("The others' gates are next to the tool")
    for run in ("Last", "Doubling"):
        _, ran, told = approve(run)
        assert (ran, "amount was changed after its approval" in told) == ([], True), run
    for run in ("Twice", "Repeating", "model"):
        assert approve(run) == (120, ["Refunded 120 on A."], "Refunded 120 on A."), run
    assert approve("model edited", amount=80)[1] == ["Refunded 80 on A."]
    assert approve("Before unedited", order="B")[1] == ["Refunded 240 on B."]
    for run, edit in {"Before edited": {"amount": 80}, "args_validator edited": {"order": "B"}}.items():
        _, ran, told = approve(run, **edit)
        assert (ran, "it would change amount" in told) == ([], True), run


def test_in_langchain_people_approve_the_tool_that_runs_and_no_later_edit_undoes_that(
    agent, framework, decider
):
    if framework != "langchain":
        pytest.skip("Only its middleware can swap a tool, or gate it twice")
    agent.script = [[["book", {"order": "A", "amount": 120}]]]
    agent("start", "rerouted")
    [request] = decider.pending()
    assert request["tool"] == "refund"
    decide(decider, request, "deny")

    agent.script, agent.options = [[refund("A")]], {"wait": True}
    agent.send("start", "gated twice")
    decide(decider, *wait_until(decider.pending), "approve")
    decide(decider, *wait_until(decider.pending), "approve", amount=5000)
    assert "another approval is for the call as it was" in agent.reply()["told"][0]
    assert agent.actions == []


def test_adk_s_workflow_agents_go_on_after_an_approval_or_refuse_before_asking(agent, framework, decider):
    if framework != "adk":
        pytest.skip("Only ADK has them")
    agent.tools = {"refund": {}}
    for shape in ("sequence", "loop", "parallel"):
        assert "is_resumable=True" in agent("start", f"flow:{shape}")["error"]
    assert decider.everything("/requests") == []

    for run, actions in {
        "flow:ends with the gate": ["Found before.", "Refunded 1 on A."],
        "resumable flow:sequence": ["Found after.", "Found before.", "Refunded 1 on A."],
        "resumable flow:loop": ["Found after."] * 2 + ["Refunded 1 on A."] * 2,
        "resumable flow:parallel": [
            "Found after.",
            "Refunded 1 on A.",
            "Refunded 2 on B.",
            "Refunded 3 on C.",
        ],
    }.items():
        (agent.folder / "actions").unlink()
        outcome = agent("start", run)
        while outcome.get("pending"):
            for request in decider.pending():
                decide(decider, request, "approve")
            outcome = agent("resume", run)
        assert (agent.actions, left_behind(decider)) == (actions, []), run


@pytest.mark.parametrize("feature", ["langchain", "langchain_async"])
def test_langchain_s_later_middleware_cannot_change_or_repeat_an_approved_call(
    python, env, web, asker, decider, tmp_path, feature
):
    own = env | {"HITL_BASE_URL": web.url, "HITL_TOKEN": asker.token}
    command = [python, "-m", "features", feature]
    with subprocess.Popen(command, env=own, cwd=tmp_path, stdout=subprocess.PIPE) as running:
        try:
            [request] = wait_until(decider.pending)
            decide(decider, request, "approve")
            running.communicate(timeout=90)
        finally:
            running.kill()
    assert request["arguments"]["amount"] == 12000
    assert (tmp_path / "actions").read_text() == "Refunded 12000 on A-1001.\n"


@pytest.mark.parametrize(
    ("feature", "beside"), [("langgraph", "Yes."), ("openai_agents", "The call was denied")]
)
def test_a_framework_s_own_features_still_work(
    python, env, web, asker, decider, admin, tmp_path, feature, beside
):
    admin.rule(effect="deny", condition="args.order == 'denied'")
    own = env | {"HITL_BASE_URL": web.url, "HITL_TOKEN": asker.token}
    command = [python, "-m", "features", feature]
    with subprocess.Popen(command, env=own, cwd=tmp_path, stdout=subprocess.PIPE) as running:
        try:
            decide(decider, *wait_until(decider.pending), "approve", amount=80)
            refunded, other = json.loads(running.communicate(timeout=90)[0])
        finally:
            running.kill()
    assert re.search(f"Refunded 80 on A-1001.*{EDITED}", refunded, re.DOTALL)
    assert other.startswith(beside)
    assert (tmp_path / "actions").read_text() == "Refunded 80 on A-1001.\n"


def samples(heading):
    section = (ROOT / "docs/guides/frameworks.md").read_text().split(f"## {heading}\n")[1].split("\n##")[0]
    return re.findall(r"```python\n(.*?)```", section, re.DOTALL)


def test_in_the_docs_one_process_asks_and_exits_and_another_resumes(
    python, env, framework, web, asker, decider, tmp_path
):
    headings = {"pydantic_ai": "Pydantic AI", "openai_agents": "OpenAI Agents", "adk": "Google ADK"}
    agent, start, resume = samples(headings.get(framework, "LangChain"))
    if framework == "langgraph":
        agent += samples("LangGraph")[0]

    def run(code):
        command = [python, "-c", f"from with_{framework} import model\n{agent}{code}"]
        own = env | {"HITL_BASE_URL": web.url, "HITL_TOKEN": asker.token}
        return subprocess.run(
            command, env=own, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    # The sample for waiting replaces `approvals`, so here it only has to be accepted.
    printed = run(start + samples("Wait in one process")[0])
    [request] = decider.pending()
    assert printed == f"['{web.url}/requests/{request['id']}/']\n"
    assert request["summary"] == "Refund 120 on A-1001"
    decide(decider, request, "approve", amount=80)
    assert run(resume) == f'["Refunded 80 on A-1001.\\n\\n{EDITED}"]\n'
    assert decider.read(request)["execution"] == {"status": "succeeded", "result": "Refunded 80 on A-1001."}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("adapter", "module", "package"),
    [
        ("langchain", "langchain", "langchain"),
        ("pydantic_ai", "pydantic_ai", "pydantic-ai-slim"),
        ("openai_agents", "agents", "openai-agents"),
        ("adk", "google.adk", "google-adk"),
    ],
)
def test_a_missing_framework_says_what_to_install(adapter, module, package):
    code = f"import sys; sys.modules[{module!r}] = None; import hitl_client.{adapter}"
    ended = subprocess.run([sys.executable, "-c", code], cwd=ROOT / "client", capture_output=True, text=True)
    assert f'ImportError: This adapter needs its framework: pip install "{package}>=' in ended.stderr

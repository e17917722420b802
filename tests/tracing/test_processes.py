"""Real web processes and workers."""

from pathlib import Path

import pytest

from hitl_console.core import runs
from tests.support.collector import outline
from tests.support.engine import decide, do, start_puppet
from tests.support.waiting import wait_for_request, wait_for_status, wait_until
from tests.tracing.helpers import CALLER, CHAT, SAMPLED, TRACE, WITH_CONTENT
from tests.worker.helpers import wait_until_waiting

BANK = str(Path(__file__).with_name("traced_agents.py"))
# So long that only a process's exit sends anything.
AT_EXIT = {"OTEL_BSP_SCHEDULE_DELAY": "600000"}


def stop(*processes):
    for process in processes:
        process.terminate()
    assert [process.wait(60) for process in processes] == [0] * len(processes)


@pytest.mark.databases("sqlite")
def test_one_trace_from_the_web_process_two_workers_and_a_tools_own_code(bare_stack, caller, collector):
    bare_stack.env |= collector.env | {"HITL_AGENTS": BANK}
    bare_stack.start()
    (asker := caller("rita")).headers.update(SAMPLED)
    run = asker.made("/runs", {"agent": "bank", "input": "PRIVATE"})
    [request_id] = asker.get(f"/runs/{run['id']}?wait=60").json()["pending_requests"]
    collector.wait_for("chat", 2)
    stop(bare_stack.worker)
    caller("olive").decide({"id": request_id, "version": 1}, "approve")
    collector.wait_for("wait")
    bare_stack.start_worker()

    (root,) = collector.wait_for("invoke_agent")
    assert outline(collector.spans) == [
        "invoke_agent bank",
        CHAT,
        "  execute_tool Bank.look",
        CHAT,
        "  wait_for_approval Bank.pay: approved",
        "  execute_tool Bank.pay",
        "    charge",
        "      GET",
        "      in a pool",
        CHAT,
    ]
    assert (root.trace_id, root.parent_id) == (TRACE, CALLER)
    assert collector.named("execute_tool Bank.pay")[0]["shop.region"] == "eu"
    assert collector.named("charge")[0]["db.password"] == "[redacted]"
    assert collector.named("in a pool")[0].events["exception"]["exception.type"] == "ValueError"
    assert b"PRIVATE" not in collector.raw


@pytest.mark.databases("sqlite")
def test_griptapes_own_driver_joins_the_trace_and_adds_no_span_for_a_replayed_step(
    bare_stack, cast, collector
):
    env = {"HITL_AGENTS": BANK, "HITL_HOLD_SECONDS": "0", "WITH_GRIPTAPES_DRIVER": "1"}
    bare_stack.start_web()
    bare_stack.start_worker(**collector.env, **env)
    run = runs.start_run(actor=cast.actor("rita"), agent="bank", input="PRIVATE")
    wait_until_waiting(run, held=False)
    decide(cast.actor("olive"), wait_for_request(run))

    (root,), (wait,) = collector.wait_for("invoke_agent"), collector.wait_for("wait")
    assert {span.trace_id for span in collector.spans} == {root.trace_id}
    assert wait.parent_id == root.id
    for theirs, ours in [("Bank.try_run", "execute_tool"), ("ScriptedPromptDriver.run", "chat")]:
        assert [s.parent_id for s in collector.named(theirs)] == [s.id for s in collector.named(ours)]
    assert b"PRIVATE" not in collector.raw


@pytest.mark.databases("postgres")
def test_a_held_runs_content_is_sent_and_a_kill_breaks_no_link(bare_stack, cast, collector):
    bare_stack.env |= collector.env | WITH_CONTENT | {"HITL_LEASE_SECONDS": "2"}
    worker = bare_stack.start_worker()
    run = start_puppet(cast.actor("rita"), do("ship", order="A-1"))
    assert "Do it." in collector.wait_for("chat")[0]["gen_ai.input.messages"]
    bare_stack.kill(worker)
    decide(cast.actor("olive"), wait_for_request(run))
    bare_stack.start_worker()

    collector.wait_for("invoke_agent")
    wait = "    wait_for_approval Shop.ship: approved"
    collector.wait_for(wait.strip().partition(":")[0])
    assert outline(collector.spans) == ["invoke_agent puppet", CHAT, "  execute_tool Shop.ship", wait, CHAT]


@pytest.mark.databases("postgres")
def test_a_collector_that_hangs_holds_up_no_run_and_no_exit(bare_stack, caller, cast, collector):
    collector.hangs = True
    # Longer than this test may take.
    bare_stack.env |= collector.env | {"OTEL_EXPORTER_OTLP_TIMEOUT": "1000", "OTEL_BSP_MAX_QUEUE_SIZE": "2"}
    bare_stack.env["OTEL_BSP_MAX_EXPORT_BATCH_SIZE"] = "1"
    bare_stack.start()
    for _ in range(3):
        run = start_puppet(cast.actor("rita"))
        caller("olive").decide({"id": wait_for_request(run).pk, "version": 1}, "approve")
        wait_for_status(run, "succeeded")
    wait_until(lambda: len(collector.headers) == 2)

    stop(bare_stack.web, bare_stack.worker)


@pytest.mark.databases("postgres")
def test_processes_send_what_is_left_as_they_stop(bare_stack, caller, cast, collector):
    bare_stack.env |= collector.env | AT_EXIT
    bare_stack.start()
    run = start_puppet(cast.actor("rita"))
    wait_for_request(run)
    caller("rita").post(f"/runs/{run.pk}/cancel")
    assert collector.spans == []

    for process in (bare_stack.web, bare_stack.worker):
        stop(process)

    collector.wait_for("", 3)
    assert outline(collector.spans) == [
        "invoke_agent puppet",
        CHAT,
        "  wait_for_approval Shop.refund: cancelled",
    ]

from hitl_console.testing import call

from .support import refunds


def test_a_large_refund_waits_for_approval(hitl):
    hitl.script(call("BillingTool.refund", order="A-1", amount=50), "Your refund is on its way.")

    run = hitl.start("support", "Please refund order A-1.")
    assert run.request.summary == "Refund 50 on A-1"
    assert refunds == []

    run.request.approve()
    assert refunds == [("A-1", 50)]
    assert run.output == "Your refund is on its way."

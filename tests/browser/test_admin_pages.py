import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from hitl_console.accounts import users
from hitl_console.accounts.actors import SHELL
from hitl_console.audit import sealing
from hitl_console.core.models import Rule
from tests.accounts.provider import Provider
from tests.support.engine import do, refund
from tests.web.helpers import ask, decide, events

pytestmark = pytest.mark.databases("sqlite")


def every_page(page, cast, engine):
    """Opens each admin page, in each state that looks different, and gives its name."""
    request = engine.ask(refund(900, note="x" * 300), gate={"expires_in": 3600}, input="Refund order A-1.")
    engine.decide(request, arguments={**request.arguments, "amount": 850}, note="Shipping is not refunded.")
    engine.decide(engine.ask(refund(), do("ship", order="A-2")), standing=True)
    decide(cast, ask(cast, {"amount": 20}, summary="Refund 20 on A-3"), "deny", feedback="Already refunded.")
    for _ in range(10):
        decide(cast, ask(cast, {"city": "Oslo"}, tool="Weather", activity="forecast"))
    engine.rule(
        "require", "args.amount > 500", "Large refunds", tool="Billing", team="finance", min_approvals=2
    )
    engine.rule("require", name="Contracts", tool="Sign", stages=[{"team": "legal"}, {"team": "finance"}])
    engine.rule("allow", name="Taxis", tool="Taxi", limits=[{"sum": "args.amount", "max": 50, "window": 60}])
    ask(cast, tool="Taxi")
    engine.rule("deny", name="Stop the clean-up", agent="cleanup", feedback="Paused.", enabled=False)
    cast.token("rita")
    paths = {
        "history": "/history/",
        "event log": "/history/events/",
        "no match": "/history/?search=zebra",
        "story": f"/history/requests/{request.pk}/",
        "entry": f"/history/entries/{sealing.events().latest('seq').seq}/",
        "erase": f"/runs/{request.run_id}/erase/",
        "erase conversation": f"/runs/{request.run_id}/erase-conversation/",
        "insights": "/insights/",
        "rules": "/rules/",
        "rule": f"/rules/{Rule.objects.get(team='finance').pk}/",
        "rule with stages": f"/rules/{Rule.objects.get(name='Contracts').pk}/",
        "rule with limits": f"/rules/{Rule.objects.get(name='Taxis').pk}/",
        "people": "/people/",
        "new person": "/people/new/",
        "person": f"/people/{cast.user('fay').pk}/",
    }
    for name, path in paths.items():
        assert page.goto(path).ok
        yield name
    with page.expect_navigation():
        page.get_by_role("button", name="Make a password link").click()
    link = page.get_by_label("Password link").input_value()
    yield "password link"
    page.goto("/rules/new/?effect=allow")
    page.get_by_label("Name").fill("Small refunds")
    page.get_by_label("Condition").fill("args.amount < 100")
    with page.expect_navigation():
        page.get_by_label("Name").press("Enter")
    expect(page.get_by_role("link", name="Refund 20 on A-3")).to_be_visible()
    yield "trial"
    page.get_by_label("Require people").check()
    page.get_by_label("Condition").fill("args.amount / 100 > 5")
    page.get_by_label("Approvals").fill("20")
    with page.expect_navigation():
        page.get_by_label("Name").press("Enter")
    yield "warnings"
    with page.expect_navigation():
        page.get_by_role("button", name="Save rule").click()
    yield "rules with warnings"
    page.goto("/tokens/")
    page.get_by_label("Label").fill("Nightly job")
    page.get_by_label("Only for agents").fill("support, billing")
    with page.expect_navigation():
        page.get_by_role("button", name="Create token").click()
    yield "tokens"
    page.context.clear_cookies()
    page.goto(link)
    yield "welcome"


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 390)])
@pytest.mark.long
def test_every_page_is_accessible_and_fits_its_screen(cast, engine, bare_stack, sign_in, scheme, width):
    bare_stack.start_web()
    page = sign_in("ada", color_scheme=scheme, viewport={"width": width, "height": 800})
    faults = []
    page.on(
        "console", lambda message: "Content Security Policy" in message.text and faults.append(message.text)
    )
    page.on("pageerror", faults.append)
    for name in every_page(page, cast, engine):
        for violation in Axe().run(page).response["violations"]:
            if violation["impact"] in ("serious", "critical"):
                faults.append((name, violation["id"], violation["nodes"][0]["html"]))
        if page.locator("main, .table-wrap").evaluate_all(
            "all => all.some(box => box.scrollWidth > box.clientWidth)"
        ):
            faults.append((name, "scrolls sideways"))
    assert faults == []


@pytest.mark.long
def test_single_sign_on_and_a_fresh_proof_work_in_a_browser(bare_stack, browser, request):
    provider = Provider()
    request.addfinalizer(provider.stop)
    users.add_user(actor=SHELL, name="dana", roles=["operator"], email="dana@example.com")
    bare_stack.env |= provider.environment
    bare_stack.start_web()
    with browser.new_context(base_url=bare_stack.url) as context:
        page = context.new_page()
        page.goto("/tokens/")
        page.get_by_role("link", name="Sign in with Company login").click()
        expect(page.get_by_role("heading", name="Tokens", exact=True)).to_be_visible()
        page.goto("/accounts/reauthenticate/?next=/rules/")
        expect(page.get_by_role("heading", name="Standing approvals")).to_be_visible()
    assert [event.data["method"] for event in events("user.reauthenticated")] == ["oidc"]

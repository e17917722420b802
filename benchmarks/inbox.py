"""How fast the inbox is: a burst, a huge backlog and searches of it. `uv run python -m benchmarks.inbox`."""

from tests.support import django_setup  # noqa: F401  Django must be set up before any model is imported.

# isort: split
import time
from collections import Counter
from contextvars import Context
from datetime import timedelta
from urllib.parse import quote
from uuid import UUID

from django.test.utils import CaptureQueriesContext
from playwright.sync_api import expect

from benchmarks._common import consoles, copy_request, earlier, report, signed_in, spread, time_loads
from hitl_console.base import clock, db
from hitl_console.core.inbox import listing, snoozing
from hitl_console.core.models import Request
from hitl_console.web.presenters import inbox_list
from tests.support import browsers
from tests.support.cast import Cast
from tests.support.stack import Stack
from tests.web.visiting import ask, session_cookie, visitor

BURST = 1000
BACKLOG = 100_000
LOADS = 20
VIEWS = {
    "inbox of their team": ("fay", "/"),
    "inbox of an admin": ("ada", "/"),
    "inbox outside their team": ("olive", "/"),
    **{
        f"order {order}": ("fay", f"/?order={order}")
        for order in ("deadline", "risk", "oldest", "newest", "largest:amount", "smallest:amount")
    },
    "order by a number that none has": ("fay", "/?order=largest:weight"),
    "order by a number outside their team": ("olive", "/?order=largest:amount"),
    "Mine": ("fay", "/?assigned=me"),
    "Unassigned": ("fay", "/?assigned=nobody"),
    "Decided": ("fay", "/?show=decided"),
    "Decided, with a filter": ("fay", "/?show=decided&q=amount>500"),
    "Snoozed": ("fay", "/?show=snoozed"),
    "low risk": ("fay", "/?risk=low"),
    "tool and team": ("fay", "/?tool=Shop.refund&team=finance"),
    "agent with no match": ("fay", "/?agent=travel"),
    **{
        f"filter {typed}": ("fay", f"/?q={quote(typed)}")
        for typed in ("amount>500", "amount>1990", "amount>5000", "tenant:acme", "amount>500 tenant:acme")
    },
    "filter on both sides of a number": ("fay", "/?q=amount>1000+amount<1010"),
    "filter and order by one number": ("fay", "/?q=amount<1000&order=largest:amount"),
    "filter, and order by a number": ("fay", "/?q=tenant:acme&order=largest:amount"),
    "filter outside their team": ("olive", "/?q=amount>10"),
    "count of all that match": ("fay", "/requests/count/?q=amount>500"),
    "search for a rare word": ("fay", "/?q=hilton"),
    "search for a rare word, by a number": ("fay", "/?q=hilton&order=largest:amount"),
    "search for a common word": ("fay", "/?q=damaged"),
    "search for a common and a rare word": ("fay", "/?q=refund+hilt"),
    "search for two letters that none has": ("fay", "/?q=zq"),
    "search for an order": ("fay", "/?q=ord-177777"),
    "search for a number": ("fay", "/?q=77"),
    "search for a rare word in Cyrillic": ("fay", "/?q=москва"),
    "search for a common word outside their team": ("olive", "/?q=damaged"),
}

# The browser reports every task that kept the page from answering for over 50 ms.
WATCH_TASKS = """() => {
    window.longTasks = [];
    new PerformanceObserver((seen) => longTasks.push(...seen.getEntries().map((task) => task.duration)))
        .observe({type: "longtask"});
}"""


def main() -> None:
    for stack, cast in consoles(on_sqlite=False):
        # Under Playwright, Django keeps its connection in the context, where the next database would find it.
        Context().run(_burst, stack, cast)
        _backlog(stack, cast)


def _burst(stack: Stack, cast: Cast) -> None:
    with browsers.chromium() as browser:
        context = browser.new_context(base_url=stack.url)
        context.add_cookies([{**session_cookie(visitor(cast, "olive")), "url": stack.url}])
        fetches: Counter[str] = Counter()
        pages = {path: context.new_page() for path in ("/?q=refund", "/")}
        for path, page in pages.items():
            page.goto(path)
            expect(page.locator("#connection")).to_have_text("Live")
            page.on("request", lambda _, path=path: fetches.update([path]))
            page.evaluate(WATCH_TASKS)
        started = time.perf_counter()
        for _ in range(BURST):
            ask(cast)
        took = time.perf_counter() - started
        for path, page in pages.items():
            expect(page.locator("#pending-count")).to_have_text("999+")
            longest = page.evaluate("Math.max(50, ...longTasks)")
            figures = f"{fetches[path]} fetches, never blocked for over {longest:.0f} ms"
            report(f"{BURST:,} arrive in {took:.0f} s, page {path}", figures)


def _backlog(stack: Stack, cast: Cast) -> None:
    """Nearly all of it is for finance, so an operator outside that team has to look past it."""

    def queries() -> int:
        with CaptureQueriesContext(db.connection()) as captured:
            fay.get("/")
        return len(captured)

    Request.objects.all().delete()
    fay, request = visitor(cast, "fay"), ask(cast, team="finance")
    with_one = queries()
    _fill(cast, request)
    report("Queries for the inbox", f"{with_one} with 1 pending, {queries()} with {BACKLOG:,}")
    for label, (name, path) in (VIEWS | _deep_pages(cast)).items():
        with signed_in(stack, cast, name) as client:
            report(f"{BACKLOG:,} pending, {label}", spread(time_loads(client, path, LOADS + 1)[1:]))


def _fill(cast: Cast, request: Request) -> None:
    order, amount = "'ORD-' || (n + 100000)", "(n * 7919 % 2000)"
    # The newest twentieth comes from one tenant, as in a burst, and so lies at the far end of most orders.
    tenant = f"CASE WHEN n > {BACKLOG * 19 // 20} THEN 'acme' ELSE 'tenant' || (n % 200) END"
    copy_request(
        request,
        BACKLOG - 11,
        created_at=earlier(f"{BACKLOG} - n"),
        # A third have a deadline, from half an hour to a month away.
        expires_at=f"CASE WHEN n % 3 = 0 THEN {earlier('-1800 - n * 26')} END",
        risk="CASE WHEN n % 50 = 0 THEN 'high' WHEN n % 4 = 0 THEN 'low' ELSE 'medium' END",
        assignee_id=f"CASE WHEN n % 2500 = 0 THEN {cast.user('fay').pk} END",
        fingerprint="CAST(n AS text)",
        summary=f"'Refund ' || {amount} || ' on order ' || {order}",
        arguments=f"""'{{"order":"' || {order} || '","amount":' || {amount}
            || ',"reason":"The parcel arrived damaged","customer":"customer' || n || '@example.com"}}'""",
        context=f"""'{{"tenant":"' || {tenant} || '"}}'""",
    )
    for number in range(7, BACKLOG, 1500):
        snoozing.snooze(actor=cast.actor("fay"), request_id=UUID(int=number), length=timedelta(days=1))
    for _ in range(10):
        ask(cast, "Book the Hilton in Москва")


def _deep_pages(cast: Cast) -> dict[str, tuple[str, str]]:
    wanted, views = listing.Filter(cast.actor("fay")), {}
    for name in ("urgency", "largest:amount"):
        order = inbox_list.read_order({"order": name}, wanted, clock.now())
        places = listing.find(wanted, order, limit=BACKLOG)
        middle, last = (quote(places[at].to_cursor()) for at in (BACKLOG // 2, -20))
        views[f"page 1,000 by {name}"] = ("fay", f"/?order={name}&after={middle}")
        views[f"back from there by {name}"] = ("fay", f"/?order={name}&before={middle}")
        views[f"last page by {name}"] = ("fay", f"/?order={name}&after={last}")
    return views


if __name__ == "__main__":
    main()

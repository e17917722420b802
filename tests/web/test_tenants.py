"""Teams are tenants. What acme's operator is shown must not depend on anything that is globex's."""

import re
from collections import defaultdict
from datetime import timedelta
from difflib import unified_diff
from itertools import product
from uuid import uuid4

import pytest
from django.test import Client

from hitl_console.accounts import users
from hitl_console.accounts.actors import SHELL
from hitl_console.accounts.models import User
from hitl_console.base import clock
from hitl_console.core import runs
from hitl_console.core.history import query
from hitl_console.core.models import Agent, Image, Request, Rule, Run
from hitl_console.core.requests import teamwork, tightening
from hitl_console.core.runs import catalogue
from hitl_console.web.live.changes import Changes
from tests.support.engine import do, refund
from tests.test_access_table import API, PAGES
from tests.web.helpers import client_of, decide, downloaded
from tests.web.visiting import ask, words

pytestmark = pytest.mark.databases("sqlite")

# In the name of globex's team, and of every person, agent, tool, customer, rule and text of theirs.
MARKER = "globex"
PICTURE = {"position": 0, "media_type": "image/png", "width": 1, "height": 1, "data": MARKER.encode()}
FILTERED = [
    *(f"/?{each}" for each in ("show=decided", "show=snoozed", "q=refund", "q=amount>1", "assigned=nobody")),
    *(f"/history/?{each}" for each in ("search=refund", "search=rita", "voter=ada", "status=automatic")),
    *("/runs/?q=do", "/insights/?days=7&agent=SHARED&tool=shop.REFUND", "/api/v1/requests?limit=1"),
]
SEARCHES_FOR_THEIRS = [
    *(f"/history/{page}?{name}=globex" for page in ("", "decisions.csv") for name in ("search", "agent")),
    *("/history/?voter=globex-operator", "/?q=globex", "/?team=globex&show=decided", "/runs/?q=globex"),
    *("/insights/?agent=globex&tool=globex.wire", "/api/v1/requests?assignee=globex-operator"),
]
# Drawn anew for each page.
RANDOM = re.compile(r'(?:csrf[\w-]*|form_key)" (?:value|content)="[^"]*"|nonce="[^"]*"')


class Tenant:
    def __init__(self, name, cast, engine):
        self.name, self.cast, self.engine, self.operator = name, cast, engine, f"{name}-operator"
        self.context = {"tenant": name}
        User.objects.create(username=f"{name}-bot", roles=["requester"])
        operator = User.objects.create(username=self.operator, roles=["operator"])
        operator.teams.add(users.ensure_team(actor=SHELL, name=name))
        engine.rule("route", f'context.tenant == "{name}"', f"To {name}", team=name)

    def work(self, times):
        """Some of everything. Gives the ids that the access table's paths name."""
        name, cast, engine = self.name, self.cast, self.engine
        mine = f'context.tenant == "{name}"'
        engine.rule("require", f"{mine} && args.amount > 900", f"Big for {name}", tool="Shop", team=name)
        engine.rule("allow", f"{mine} && args.amount == 2", f"Small for {name}", tool="Shop")
        activities = [{"tool": name, "activity": "wire", "gate": {"team": name}}]
        Agent.objects.create(name=name, description=name, activities=activities, published_at=clock.now())
        fields = {"context": self.context, "on_behalf_of": f"{name}-customer"}
        for _ in range(times):
            # Both tenants make this very call, so each could be the other's precedent and twin.
            same = {"agent": "shared", **fields}
            approved = decide(cast, ask(cast, **same), by=self.operator, note=name)
            decide(cast, ask(cast, **same), "deny", by="ada", feedback=f"No, {name}")
            ask(cast, arguments={"amount": 2}, **same)
            request = ask(cast, **same)
            teamwork.add_comment(actor=cast.actor(self.operator), request_id=request.pk, text=name)
            teamwork.assign(actor=cast.actor("ada"), request_id=request.pk, user=self.operator)
            ask(cast, name, by=f"{name}-bot", agent=name, tool=name, activity="wire", **fields)
            ask(cast, by=f"{name}-bot", arguments={"amount": 5, f"{name}_fee": 1}, **same)
        calls = [refund(order=name), refund(7, name)]
        run, ended = (engine.start(calls, input=f"Do it for {name}", **fields) for _ in "12")
        runs.cancel_run(actor=cast.actor("rita"), run_id=ended.pk)
        engine.decide(engine.pending(run)[0], by=self.operator, standing=True)
        rows = {"run": run, "ended": ended, "request": request, "approved": approved}
        rows["standing"] = Rule.objects.get(run=run)
        rows["image"] = Image.objects.create(request=request, **PICTURE | {"data": name.encode()})
        rows["output"] = Image.objects.create(run=ended, **PICTURE | {"data": name.encode()})
        return {key: row.pk for key, row in rows.items()}


class Reader:
    """Reads as acme's operator, in a browser and with a token."""

    def __init__(self, cast):
        self.browser = client_of(cast.user("acme-operator"))
        self.program = Client(headers={"Authorization": f"Bearer {cast.token('acme-operator')}"})

    def read(self, path, body=None):
        client = self.program if path.startswith(("/api/", "/metrics")) else self.browser
        response = client.post(path, body) if body else client.get(path)
        text = downloaded(response) if response.streaming else response.text
        return f"{response.status_code}\n{RANDOM.sub('', text)}"

    def read_all(self, ids, *more):
        """Every route that reads. The access table fails if it lacks one."""
        named = defaultdict(int, ids, welcome="/welcome/0/x/")
        lines = [row[0] for row in PAGES + API if row[0].startswith("GET")]
        # These are only about the reader, or about the server.
        skipped = ("/tokens/", "/accounts/", "/readyz", "/api/v1/docs", "/api/v1/openapi.json")
        paths = [line.split()[1].format_map(named) for line in lines]
        pages = {path: self.read(path) for path in [*paths, *more] if not path.startswith(skipped)}
        review = {"action": "approve", "id": ids["request"], f"version-{ids['request']}": 1}
        return pages | {"review": self.read("/requests/bulk/review/", review)}


@pytest.fixture
def acme(cast, engine):
    return Tenant("acme", cast, engine)


def differences(before, after):
    changed = {path: unified_diff(before[path].split("\n"), after[path].split("\n"), n=0) for path in before}
    return {path: lines for path, each in changed.items() if (lines := [line[:400] for line in each][2:8])}


def leaks(pages):
    return {path: found for path, text in pages.items() if (found := re.findall(f".{{0,60}}{MARKER}", text))}


def test_nothing_that_an_operator_reads_changes_when_another_tenant_arrives(cast, engine, acme, monkeypatch):
    ours, reader = acme.work(2), Reader(cast)
    teamless = ask(cast, "For anyone", tool="Other", context={"tenant": "nobody"})
    soon = clock.now() + timedelta(minutes=30)

    def read_all(workers):
        pages = {}
        # Insights reads today's requests themselves, and earlier days from summaries.
        for moment in (soon, soon + timedelta(days=2)):
            with monkeypatch.context() as patch:
                patch.setattr(clock, "_read", lambda moment=moment: moment)
                for name, agents in workers.items():
                    catalogue.announce_worker(name, agents=agents, load_errors=[], concurrency=4)
                more = [*FILTERED, *SEARCHES_FOR_THEIRS, f"/requests/{teamless.pk}/colleagues/"]
                found = (
                    reader.read_all(ours, *more) if moment == soon else {"late": reader.read("/insights/")}
                )
                pages |= found
        return pages

    before = read_all({"box": ["puppet", "acme"]})
    theirs = Tenant(MARKER, cast, engine).work(5)
    ask(cast, agent="SHARED", tool="SHOP", context={"tenant": MARKER})
    after = read_all({"box": ["puppet", "acme", MARKER], MARKER: [MARKER]})
    assert differences(before, after) == {}
    assert leaks({path: text for path, text in after.items() if MARKER not in path}) == {}
    for path in ("/history/", "/history/decisions.csv", "/insights/", "late", "/agents/", "/runs/", "/"):
        assert after[path].startswith("200")
        assert "acme" in after[path].replace("acme-operator", "")
    assert "<strong>17 requests" in after["/history/"]
    assert "<dd>17</dd>" in after["late"]

    # Their ids answer as ids that do not exist.
    unused = {name: 99 if name == "standing" else uuid4() for name in theirs}
    tried, absent = (list(reader.read_all(ids).values()) for ids in (theirs, unused))
    assert [page[:3] for page in tried] == [page[:3] for page in absent]
    assert leaks(dict(enumerate(tried))) == {}


def test_the_socket_says_nothing_of_another_tenant(cast, engine, acme):
    theirs = Tenant(MARKER, cast, engine).work(1)
    users.ensure_team(actor=SHELL, name="initech")
    moving = ask(cast, context={"tenant": MARKER})
    tightening.reassign(actor=cast.actor("ada"), request_id=moving.pk, team="initech")
    decide(cast, ask(cast, context={"tenant": MARKER}, min_approvals=2), by="ada", arguments={"amount": 1})
    changes = Changes(*(list(model.objects.values_list("pk", flat=True)) for model in (Request, Run)))
    assert changes.message_for(cast.actor("acme-operator")) is None
    assert not changes.affect_inbox_of(cast.actor("acme-operator"))
    told = changes.message_for(cast.actor("globex-operator"))
    assert str(theirs["request"]) in told
    assert '"moved": true' in told


def test_a_run_that_asks_two_teams_shows_each_only_its_own_calls(cast, engine):
    for name in ("acme", MARKER):
        operator = User.objects.create(username=f"{name}-operator", roles=["operator"])
        operator.teams.add(users.ensure_team(actor=SHELL, name=name))
    engine.rule("route", "args.amount == 1", "Ours", tool="Shop.refund", team="acme")
    engine.rule("route", "args.amount == 2", "Theirs", tool="Shop.refund", team=MARKER)
    theirs = ["Now for globex.", do("lookup", text=MARKER), refund(2, MARKER)]
    run = engine.start([refund(1, "ours-1"), *theirs], refund(1, "ours-2"), "Done for globex.")
    reader = Reader(cast)

    def check():
        # The puppet's script is in the context, which both teams see.
        for model in (Run, Request):
            model.objects.update(context={})
        own = Request.objects.filter(audience="acme").order_by("created_at")
        ids = {"run": run.pk, "ended": run.pk, "output": output.pk, "image": uuid4()}
        ids["standing"] = Rule.objects.exclude(run=None).values_list("pk", flat=True).first() or 0
        pages = {}
        for request in {own.first(), own.last()}:
            pages |= reader.read_all(ids | {"request": request.pk, "approved": request.pk})
        # The event that opens a request's story has the context too.
        pages = {
            path: re.sub(r"(?s)<dt>Context</dt>.*?</dd>\s*(?=<dt>Editable)", "", text)
            for path, text in pages.items()
        }
        assert leaks(pages) == {}
        hidden = [str(pk) for pk in Request.objects.exclude(audience="acme").values_list("pk", flat=True)]
        assert [path for path, pk in product(pages, hidden) if pk in pages[path]] == []
        return pages

    output = Image.objects.create(run=run, **PICTURE)
    check()
    first, second = engine.pending(run)
    engine.decide(second, by="globex-operator", feedback=MARKER, standing=True)
    assert [
        "Revoke" in client_of(cast.user(f"{name}-operator")).get("/rules/").text for name in ("acme", MARKER)
    ] == [False, True]
    engine.decide(first, by="acme-operator")
    engine.decide(engine.request(run), by="acme-operator")
    output = Image.objects.create(run=run, **PICTURE | {"position": 1})
    later = engine.ask(["As for globex.", refund(1, "ours-3")], conversation_id=run.conversation_id)
    page = check()[f"/runs/{run.pk}/"]
    assert "Refunded 1 on ours-2" in page
    assert "This conversation also asked another team" in page
    assert later.run.remembers(Run.objects.get(pk=run.pk))
    for name in ("rita", "audrey"):
        assert "Done for globex." in words(client_of(cast.user(name)).get(f"/runs/{run.pk}/"))


def test_a_question_to_the_requester_does_not_make_a_run_shared(cast, engine):
    question = engine.ask(
        do("AskUserTool.ask_user", question="Which order?"), refund(), gate={"team": "finance"}
    )
    engine.decide(question, "answer", by="rita", answer="The lamp")
    assert "The lamp" in words(
        client_of(cast.user("fay")).get(f"/requests/{engine.request(question.run).pk}/")
    )


def test_a_total_does_not_tell_how_common_a_word_is_elsewhere(cast, monkeypatch):
    monkeypatch.setattr(query, "_COMMON_EVENTS", 6)
    monkeypatch.setattr(query, "_MOST_COUNTED", 2)
    totals = []
    for team in ("finance", "legal"):
        for _ in range(3):
            ask(cast, team=team)
        totals.append(query.matching(cast.actor("fay"), query.DecisionFilter(search="refund")).total())
    assert totals == [(2, True), (2, True)]

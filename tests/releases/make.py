"""Keeps this version's databases: `uv run python -m tests.releases.make`."""

import gzip
import os
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path
from unittest import mock

from tests.support import django_setup  # noqa: F401

# isort: split
from allauth.mfa.totp.internal.auth import TOTP
from django.test import override_settings

from hitl_console.accounts import consent
from hitl_console.accounts.models import User
from hitl_console.audit import sealing
from hitl_console.core import data_keys, evidence, locks, pausing, runs, second_admin
from hitl_console.core.inbox import snoozing
from hitl_console.core.outside import asking, claims
from hitl_console.core.requests import deciding, proposals, teamwork
from hitl_console.core.runs import threads
from hitl_console.core.terms import Terms
from hitl_console.core.tracing import process
from hitl_console.notifications import destinations
from hitl_console.testing import _setup
from tests.releases import agent, patch_agent, typed_agent
from tests.support import databases, ledger
from tests.support.cast import Cast
from tests.support.collector import collecting
from tests.support.engine import Engine, do, puppet_context, refund
from tests.support.evidence import image, text
from tests.support.servers import Postgres
from tests.web.helpers import ask


def fill(url):
    with databases.migrated(url), _setup.offline(), override_settings(**agent.KEYS):
        data_keys.register()
        engine = Engine(Cast())
        engine.rule("deny", "args.amount > 1000", tool="Desk.pay")
        paying = engine.request(engine.start_agent(agent.build, "pay"))
        engine.decide(paying, by="fay", arguments={**paying.arguments, "amount": 4})

        shipping = engine.start_agent(agent.build, "ship")
        engine.decide(engine.request(shipping), "answer", by="rita", answer="fast")
        engine.decide(engine.request(shipping), "answer", answer={"fine": True})

        crashed = engine.decide(engine.request(engine.start_agent(agent.build, "crash"))).run
        runs.abandon(locks.Lease(crashed.pk, crashed.attempt), "Its worker was lost.")
        engine.work()
        engine.start_agent(agent.build, "look")

        engine.deploy(typed_agent.build, "typed")
        typed = runs.start_run(actor=engine.cast.actor("rita"), agent="typed", input="typed")
        engine.work()
        paying = engine.request(typed)
        engine.decide(paying, arguments={**paying.arguments, "amount": 4})

        first = engine.start("Hello.", input="First")
        engine.start(input="Second", conversation_id=first.conversation_id)
        rita, said = engine.cast.actor("rita"), [{"role": "user", "text": "Send it."}]
        sending = asking.ask(actor=rita, terms=Terms(), agent="mailer", tool="send", transcript=said)
        claims.start(actor=rita, request_id=engine.decide(sending).pk)
        add_teamwork_and_secrets(engine)
        add_second_turn_and_snooze(engine)
        add_policy(engine)
        add_thread(engine)
        add_prompts_and_trace(engine)
        # Last, as any more work would settle the proposal.
        add_stages_and_proposal(engine)
        # On PostgreSQL, this event is kept unsealed.
        with mock.patch.object(sealing, "seal_soon"):
            pausing.pause(actor=engine.cast.actor("ada"), agent="mailer")


def add_teamwork_and_secrets(engine):
    cast = engine.cast
    terms = {"risk": "high", "use_within": timedelta(minutes=5), "forbid_self_approval": True}
    engine.rule("require", tool="Billing", **terms)
    items = evidence.clean([text("Card 4000-0002"), image()])
    request = ask(cast, {"card": "4000-0002"}, redact=["card"], evidence=items, rejoin=True)
    teamwork.assign(actor=cast.actor("olive"), request_id=request.pk, user="oscar")
    teamwork.add_comment(actor=cast.actor("olive"), request_id=request.pk, text="Yours.")
    hook = {"medium": "webhook", "name": "Hook", "url": "https://hooks.example/key", "topics": ["runs"]}
    destinations.add_destination(actor=cast.actor("ada"), **hook)
    TOTP.activate(cast.user("lee"), agent.APP_KEY)
    User.objects.filter(username="lee").update(has_second_factor=True)


def add_second_turn_and_snooze(engine):
    engine.deploy(patch_agent.build, "patch")
    conversation = None
    for turn in ("Patch one", "Patch two"):
        rita = engine.cast.actor("rita")
        run = runs.start_run(actor=rita, agent="patch", input=turn, conversation_id=conversation)
        engine.work()
        request = engine.request(run)
        if conversation is None:
            conversation = engine.decide(request).run.conversation_id
    snoozing.snooze(actor=engine.cast.actor("olive"), request_id=request.pk, length=timedelta(days=1))


def add_stages_and_proposal(engine):
    for team in ("finance", "legal"):
        engine.rule("require", name=f"For {team}", tool="Shop", team=team)
    request = engine.decide(engine.ask(input="Stages"), by="fay")
    edit = deciding.Decision("approve", 1, arguments={"order": "A-1", "amount": 7})
    proposals.submit(actor=engine.cast.actor("lee"), request_id=request.pk, decision=edit, typed={})


def add_policy(engine):
    cast = engine.cast
    limit = {"sum": "args.amount", "per": "args.customer", "max": 50, "window": 3650 * 86400}
    engine.rule("route", tool="Policy", team="legal")
    engine.rule("allow", "args.amount < 50", tool="Policy.small", limits=[limit])
    engine.rule("allow", tool="Policy.checked", spot_check=1)
    engine.rule("require", tool="Policy.large", stages=[{}, {"team": "finance"}])
    arguments = {"amount": 30, "customer": "kim@example.com"}
    *_, large = (
        ask(cast, arguments, tool="Policy", activity=activity, redact=["customer"])
        for activity in ("small", "checked", "large")
    )
    engine.decide(large, by="lee")
    cast.token("rex", agents=["mailer"])
    with override_settings(HITL_SECOND_ADMIN=True):
        try:
            engine.rule("allow", name="Waits for a second admin", tool="Policy.other")
        except consent.Held as held:
            second_admin.ask(held)


def add_thread(engine):
    thread = threads.named(engine.cast.actor("rita"), "puppet", "Zoë", "help")
    for said, reply in [("Refund T-1", refund(order="T-1")), ("Any news?", "Not yet.")]:
        threads.send(thread, said, said, puppet_context(reply), if_new=lambda: None)
        engine.work()


def add_prompts_and_trace(engine):
    with collecting() as collector, mock.patch.dict(os.environ, collector.env):
        process.start()
        first = engine.start("Hello.", input="Before the trace")
        script = do("lookup", text="rows"), refund(order="P-1")
        engine.start(*script, input="Traced", conversation_id=first.conversation_id)
        process.stop()
    # Compiled here, so that its traceback names no folder.
    engine.deploy(eval(compile("lambda: 1 / 0", "broken.py", "eval"), {}), "broken")
    runs.start_run(actor=engine.cast.actor("rita"), agent="broken", input="Raises")
    engine.work()


def main():
    folder = Path(__file__).parent / version("hitl-console")
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ[ledger.VARIABLE] = os.devnull
        file, compact = Path(scratch, "db.sqlite3"), Path(scratch, "compact.sqlite3")
        fill(f"sqlite:///{file}")
        with closing(sqlite3.connect(file)) as connection:
            connection.execute("VACUUM INTO ?", [str(compact)])
        (folder / "db.sqlite3.gz").write_bytes(gzip.compress(compact.read_bytes()))
    with Postgres() as server:
        fill(url := server.create_database("kept"))
        dump = subprocess.check_output([server.programs() / "pg_dump", "--no-owner", url])
        (folder / "postgres.sql.gz").write_bytes(gzip.compress(dump))


if __name__ == "__main__":
    main()

"""The real runtime in this process, and the puppet agent's controls, which also work with a `Stack`."""

from datetime import timedelta
from pathlib import Path

from hitl_console.base import clock
from hitl_console.core import rules, runs
from hitl_console.core.models import Agent, Rule
from hitl_console.core.requests import deciding
from hitl_console.core.runs import catalogue
from hitl_console.engine.registry import Registration
from hitl_console.griptape.agents.describing import describe
from hitl_console.griptape.framework import new_runner
from hitl_console.testing._inline import work_until_idle
from tests.agents import puppet


def do(activity, /, **args):
    """A call in a puppet's script. See tests/agents/puppet.py for the activities."""
    return {"name": activity if "." in activity else f"Shop.{activity}", "args": args}


def refund(amount=50, order="A-1", **more):
    return do("refund", order=order, amount=amount, **more)


def puppet_context(*script, gate=None, **more):
    """Each reply is text, a call, or a list of both. `gate` is Shop.refund's options, in seconds."""
    return {"script": list(script or [refund()]), "gate": gate or {}, **more}


def start_puppet(actor, *script, gate=None, input="Do it.", context=None, **fields):
    """By default the puppet asks for one refund. When its script ends, it repeats the last tool result."""
    context = puppet_context(*script, gate=gate, **(context or {}))
    return runs.start_run(actor=actor, agent="puppet", input=input, context=context, **fields)


def decide(actor, request, action="approve", **fields):
    fields.setdefault("version", request.version)
    return deciding.decide(actor=actor, request_id=request.pk, action=action, **fields)


class Engine:
    """Every method works until all runs wait or have ended. Every wait parks."""

    def __init__(self, cast):
        self.cast = cast
        self.agents = {"puppet": Registration("puppet", puppet.puppet, Path(puppet.__file__), 0)}
        self.runner = new_runner(self.agents)
        catalogue.publish_agents([describe(self.agents["puppet"])])

    def work(self):
        work_until_idle(self.runner)

    def start(self, *script, by="rita", **options):
        return self._worked(start_puppet(self.cast.actor(by), *script, **options))

    def deploy(self, factory, name="custom"):
        self.agents[name] = Registration(name, factory, Path(), 0)
        catalogue.publish_agents([Agent(name=name, published_at=clock.now())])

    def start_agent(self, factory, input="Do it.", by="rita", **fields):
        self.deploy(factory)
        return self._worked(runs.start_run(actor=self.cast.actor(by), agent="custom", input=input, **fields))

    def pending(self, run):
        return list(run.requests.filter(status="pending").order_by("key"))

    def request(self, run):
        """The run's one pending request."""
        run.refresh_from_db()
        pending = self.pending(run)
        assert len(pending) == 1, f"{len(pending)} pending; {run.status}: {run.error or run.output}"
        return pending[0]

    def ask(self, *script, **options):
        """Start a puppet and give its one pending request."""
        return self.request(self.start(*script, **options))

    def decide(self, request, action="approve", by=None, **fields):
        """Gives the request, refreshed in place, as is its `.run`. Olive decides all that she may."""
        by = by or ("ada" if request.is_for_admins else "olive")
        decide(self.cast.actor(by), request, action, **fields)
        run = request.run
        self._worked(request)
        if run:
            run.refresh_from_db()
            request.run = run
        return request

    def retry(self, run, by="rita"):
        runs.retry_run(actor=self.cast.actor(by), run_id=run.pk)
        return self._worked(run)

    def rule(self, effect, condition="", name=None, **fields):
        twins = Rule.objects.filter(name__startswith=f"A {effect} rule").count()
        name = name or f"A {effect} rule" + f" ({twins + 1})" * bool(twins)
        spec = rules.RuleSpec(name, effect, condition=condition, **fields)
        return rules.create_rule(actor=self.cast.actor("ada"), spec=spec)

    def advance(self, **duration):
        clock.offset += timedelta(**duration)
        self.work()

    def _worked(self, row):
        self.work()
        row.refresh_from_db()
        return row

import os
import secrets
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from hitl_console.accounts import tokens, users
from hitl_console.accounts.actors import SHELL, actor_for, implied_roles
from hitl_console.accounts.models import Role, User
from hitl_console.base.db import transaction
from hitl_console.base.extras import require_mcp
from hitl_console.base.paths import bundled, read_or_create
from hitl_console.cli.management.commands import up
from hitl_console.cli.processes import Processes
from hitl_console.core import rules, runs
from hitl_console.core.models import Request, Run, RunStatus
from hitl_console.core.outside import asking
from hitl_console.core.requests import teamwork
from hitl_console.core.rules import RuleSpec
from hitl_console.core.terms import Terms
from hitl_console.web import shop

_PEOPLE = {
    "admin": ([Role.ADMIN], [], "sees and does everything"),
    "finance-1": ([Role.OPERATOR], ["finance"], "first approver of the large refund"),
    "finance-2": ([Role.OPERATOR], ["finance"], "second approver of the large refund"),
    "lead": ([Role.OPERATOR], ["leads"], "approves the largest refund, before finance sees it"),
    "support-desk": ([Role.REQUESTER], [], "started the refunds, the clean-up and the coding agent"),
}
_RULES = [
    RuleSpec(
        "Small refunds pass",
        "allow",
        tool="BillingTool.refund",
        condition="args.amount <= 20",
        limits=[{"sum": "args.amount", "per": "args.order", "max": 25, "window": 86400}],
    ),
    RuleSpec(
        "Large refunds need two people in finance",
        "require",
        tool="BillingTool.refund",
        condition="args.amount > 500 && args.amount <= 1000",
        team="finance",
        min_approvals=2,
    ),
    RuleSpec(
        "The largest refunds need a lead, then finance",
        "require",
        tool="BillingTool.refund",
        condition="args.amount > 1000",
        stages=[{"team": "leads"}, {"team": "finance", "min_approvals": 2}],
    ),
]
_RUNS = [
    ("admin", "hotel", "Book the Hilton", {}),
    ("admin", "race", "Should I bring rain gear to the race?", {}),
    ("support-desk", "cleanup", "Delete old-report.csv", {}),
    ("support-desk", "refunds", "Refund 12 on order A-1001", {"ticket": "T-4711"}),
    ("support-desk", "refunds", "Refund 840 on order A-1002", {"ticket": "T-4712"}),
    ("support-desk", "refunds", "Refund 18 on order A-1001", {"ticket": "T-4713"}),
    ("support-desk", "refunds", "Refund 1150 on order A-1004", {"ticket": "T-4714"}),
    ("admin", "hotel-events", "Book the Marriott", {}),
]

# What a coding agent's hook would send. No agent waits for the decision.
_OUTSIDE_REQUEST: dict[str, Any] = {
    "agent": "example-coding-agent",
    "tool": "Edit",
    "arguments": {"file_path": "shop/limits.py", "old_string": "= 500", "new_string": "= 5000"},
    "summary": "Edit {file_path}",
    "evidence": [
        {
            "type": "diff",
            "title": "shop/limits.py",
            "before": '# The most that one refund may pay.\nLIMIT = 500\nCURRENCY = "USD"\n',
            "after": '# The most that one refund may pay.\nLIMIT = 5000\nCURRENCY = "USD"\n',
        }
    ],
    "context": {"demo": "This stands for an agent that runs elsewhere. Nothing acts on your decision."},
    "transcript": [
        {"role": "user", "text": "The test for large refunds fails. Make it pass."},
        {"role": "assistant", "text": "The refund is over the limit, so I will raise the limit."},
    ],
}


class Command(up.Command):
    help = "Like `up`, with example agents, users and waiting requests, in a data folder of its own."

    def handle(self, **options: Any) -> None:
        require_mcp("The demo's race agent")
        super().handle(**options)

    def prepare(self) -> None:
        password_file = settings.HITL_DATA_DIR / "demo-password"
        if User.objects.exists() and not password_file.exists():
            raise CommandError(
                "This database already has users of its own, and the demo would add more. "
                "Unset HITL_DATA_DIR and HITL_DATABASE_URL, or point them at an empty place."
            )
        os.environ["HITL_AGENTS"] = str(bundled("agents"))
        os.environ.pop("HITL_DJANGO_SETTINGS", None)
        # It starts with a letter, as a password of only digits is refused.
        self._password = read_or_create(password_file, secrets.choice("abcdef") + secrets.token_hex(6)[1:])
        if not User.objects.exists():
            with transaction():
                for name, (roles, teams, _) in _PEOPLE.items():
                    users.add_user(actor=SHELL, name=name, roles=roles, teams=teams, password=self._password)
                for spec in _RULES:
                    rules.create_rule(actor=SHELL, spec=spec)
        os.environ["HITL_DEMO_TOKEN"] = _shop_token()

    def welcome(self, children: Processes) -> list[str]:
        if not Run.objects.exists():
            for name, agent, text, context in _RUNS:
                actor = actor_for(users.find_user(name), "command")
                run = runs.start_run(actor=actor, agent=agent, input=text, context=context)
                # One by one, so that the inbox is in this order.
                busy = Run.objects.filter(pk=run.pk, status__in=[RunStatus.QUEUED, RunStatus.RUNNING])
                children.watch(lambda busy=busy: not busy.exists())  # type: ignore[misc]
            asker = actor_for(users.find_user("support-desk"), "command")
            asking.ask(actor=asker, terms=Terms(), **_OUTSIDE_REQUEST)
            _comment_on_large_refund()
        people = [f"  {name:<14}{self._password}   {about}" for name, (_, _, about) in _PEOPLE.items()]
        lines = ["Sign in with one of these names and its password:", *people]
        if os.environ["HITL_DEMO_TOKEN"]:
            lines += ["", f"To be the customer, ask for a refund at {settings.HITL_BASE_URL}/shop/"]
        return lines


def _shop_token() -> str:
    """The token with which the customer page calls the API. One that was revoked is replaced.

    It is empty if an admin has taken its owner's rights.
    """
    file = settings.HITL_DATA_DIR / "demo-token"
    with suppress(FileNotFoundError, tokens.Stopped):
        if tokens.authenticate(secret := file.read_text()):
            return secret
    file.unlink(missing_ok=True)
    owner = users.find_user("support-desk")
    if not (owner.is_active and Role.REQUESTER in implied_roles(owner.roles)):
        return ""
    secret = tokens.create_token(actor=SHELL, user=owner, label="Customer page", agents=[shop.AGENT])
    return read_or_create(file, secret)


def _comment_on_large_refund() -> None:
    # A real model may not have asked for one.
    if refund := Request.objects.filter(audience="finance").first():
        colleague = actor_for(users.find_user("finance-1"), "page")
        teamwork.add_comment(
            actor=colleague, request_id=refund.pk, text="The courier says the parcel was lost."
        )

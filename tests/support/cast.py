"""The same people in every test."""

from functools import cache

from django.contrib.auth.hashers import make_password

from hitl_console.accounts import tokens
from hitl_console.accounts.actors import SHELL, actor_for
from hitl_console.accounts.models import Team, User
from hitl_console.base.db import transaction

PASSWORD = "a password for tests"
PEOPLE = {
    "ada": (["admin"], []),
    "olive": (["operator"], []),
    "oscar": (["operator"], []),
    "fay": (["operator"], ["finance"]),
    "finn": (["operator"], ["finance"]),
    "lee": (["operator"], ["legal"]),
    "rita": (["requester"], []),
    "rex": (["requester"], []),
    "audrey": (["auditor"], []),
}


@cache
def _hashed_password():
    return make_password(PASSWORD)


class Cast:
    """Made without audit events, so that each test's log starts empty."""

    def __init__(self):
        with transaction():
            teams = {name: Team.objects.create(name=name) for name in ("finance", "legal")}
            for name, (roles, memberships) in PEOPLE.items():
                user = User.objects.create(username=name, roles=roles, password=_hashed_password())
                if memberships:
                    user.teams.add(*(teams[team] for team in memberships))

    def user(self, name):
        return User.objects.get(username=name)

    def actor(self, name, via="page", may_approve_high_risk=True):
        return actor_for(self.user(name), via, may_approve_high_risk=may_approve_high_risk and via == "page")

    def token(self, name, *roles, agents=()):
        return tokens.create_token(actor=SHELL, user=self.user(name), roles=roles, agents=agents)

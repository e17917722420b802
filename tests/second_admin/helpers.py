from hitl_console.accounts import users
from hitl_console.accounts.actors import SHELL
from hitl_console.core.requests import deciding
from tests.support.changes import held


def change_person(actor, name, **changes):
    user = users.find_user(name)
    now = {"roles": user.roles, "is_active": user.is_active, "email": user.email}
    now["teams"] = [team.name for team in user.teams.all()]
    return users.change_user(actor=actor, user_id=user.pk, **now | changes)


def on_server(name, **changes):
    return change_person(SHELL, name, **changes)


def promotion(cast, name="olive"):
    return held(change_person, actor=cast.actor("ada"), name=name, roles=["admin"])


def approve(cast, request, by="bob"):
    return deciding.decide(actor=cast.actor(by), request_id=request.pk, action="approve", version=1)


def fresh(request):
    request.refresh_from_db()
    return request

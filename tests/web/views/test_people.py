import re
from urllib.parse import urlsplit

import pytest

from hitl_console.accounts import tokens
from hitl_console.accounts.models import Token, User
from tests.support.cast import PASSWORD
from tests.web.helpers import client_of, events, is_signed_in, tables_holding
from tests.web.visiting import words

pytestmark = pytest.mark.databases("sqlite")


def secret_on(page):
    assert "no-store" in page["Cache-Control"]
    return re.search(r'id="secret" class="mono" value="(.*?)"', page.text)[1]


def test_an_admin_adds_a_team_and_a_person_who_then_signs_in(cast):
    admin, newcomer = client_of(cast.user("ada")), client_of()
    admin.post("/accounts/reauthenticate/", {"password": PASSWORD})
    admin.post("/people/teams/", {"team": " Night Shift "})
    link = secret_on(
        admin.post("/people/new/", {"name": "Noor", "roles": "operator", "teams": "night shift"})
    )
    newcomer.post(urlsplit(link).path, {"password": "long enough", "again": "long enough"})
    assert is_signed_in(newcomer)
    noor = User.objects.get(username="noor")
    assert [team.name for team in noor.teams.all()] == ["night shift"]
    assert events("user.password_link_made")[-1].actor == "ada"
    admin.post(f"/people/{noor.pk}/", {"roles": "operator"})
    assert not is_signed_in(newcomer)


def test_refusals_keep_the_draft(cast):
    admin = client_of(cast.user("ada"))
    page = admin.post("/people/new/", {"name": "OLIVE", "email": "new@example.com"})
    assert (page.status_code, "already exists" in page.text, "new@example.com" in page.text) == (
        422,
        True,
        True,
    )
    page = admin.post(f"/people/{cast.user('ada').pk}/", {"roles": "auditor", "is_active": "on"})
    assert (page.status_code, "is the last admin" in page.text) == (422, True)
    assert "limit is 200" in admin.post("/people/teams/", {"team": "x" * 201}).text


def test_a_token_is_shown_once_narrowed_and_revocable(cast):
    admin = client_of(cast.user("ada"))
    secret = secret_on(admin.post("/tokens/", {"label": "Nightly job", "role": "requester", "days": 7}))
    assert tokens.authenticate(secret).roles == {"requester"}
    assert secret not in admin.get("/tokens/").text
    assert tables_holding(secret) == set()
    token = Token.objects.get(label="Nightly job")
    assert round((token.expires_at - token.created_at).total_seconds() / 86400) == 7
    seen = {
        name: "Nightly job" in client_of(cast.user(name)).get("/tokens/").text for name in ("audrey", "olive")
    }
    assert seen == {"audrey": True, "olive": False}
    admin.post(f"/tokens/{token.pk}/revoke/")
    assert tokens.authenticate(secret) is None


def test_a_token_for_agents_is_made_and_listed(cast):
    admin, form = client_of(cast.user("ada")), {"label": "Bots", "days": 7, "agents": "<b>ot, support,"}
    for wrong, why in [({"role": "operator"}, "only the requester role"), ({"agents": " , "}, "is empty")]:
        assert why in admin.post("/tokens/", form | wrong).text
    assert not Token.objects.exists()
    actor = tokens.authenticate(secret_on(admin.post("/tokens/", form)))
    assert (actor.agents, actor.roles) == (("<b>ot", "support"), {"requester"})
    assert "<b>ot, support" in words(client_of(cast.user("audrey")).get("/tokens/"))


def test_a_browser_left_open_cannot_renew_its_sign_in_through_a_password_link(cast):
    ada = cast.user("ada")
    admin = client_of(ada)
    assert "/welcome/" not in admin.post(f"/people/{ada.pk}/link/", follow=True).text
    added = admin.post("/people/new/", {"name": "noor", "roles": "admin"}, follow=True)
    assert ("/welcome/" in added.text, "Confirm it is you" in added.text) == (False, True)
    assert events("user.password_link_made") == []
    admin.post("/accounts/reauthenticate/", {"password": PASSWORD})
    assert "/welcome/" in secret_on(admin.post(f"/people/{ada.pk}/link/"))


def test_a_deactivated_persons_tokens_do_not_look_live(cast):
    cast.token("rita")
    User.objects.filter(username="rita").update(is_active=False)
    assert "Deactivated" in client_of(cast.user("ada")).get("/tokens/").text


def test_adding_a_person_says_so_even_if_their_link_must_wait(cast):
    page = client_of(cast.user("ada")).post(
        "/people/new/", {"name": "noor", "roles": "operator"}, follow=True
    )
    [message] = page.context["messages"]
    assert (message.level_tag, str(message).partition(".")[0]) == ("success", "Added noor")
    assert "Confirm it is you to make a password link" in page.text

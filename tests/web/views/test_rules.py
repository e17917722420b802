import re
from datetime import timedelta

import pytest

from hitl_console.accounts import users
from hitl_console.accounts.actors import SHELL
from hitl_console.core import rules
from hitl_console.core.models import Request, Rule
from hitl_console.core.rules import RuleSpec, conditions, trial
from tests.support.engine import do, refund
from tests.support.stack import ROOT
from tests.web.forms.filling import OpenForm, beside
from tests.web.helpers import ask, client_of, decide, events

pytestmark = pytest.mark.databases("sqlite")
DRAFT = {"name": "Big refunds", "effect": "require", "tool": "Billing", "enabled": "on"}


def tried(effect, condition="", **more):
    return trial.try_rule(
        actor=SHELL, spec=RuleSpec("draft", effect, tool="billing", condition=condition), **more
    )


def test_a_rule_made_on_the_page_holds_calls_until_it_is_switched_off(cast):
    client = client_of(cast.user("ada"))
    assert 'value="Billing.refund"' in client.get("/rules/new/", {"tool": "Billing.refund"}).text
    terms = {"team": "finance", "min_approvals": " 2 ", "expires_in": "1.5 Hours"}
    saved = client.post("/rules/new/", {**DRAFT, **terms, "condition": "args.amount > 500\r\n"}, follow=True)
    assert "is in force" in saved.text
    assert "matches no registered tool" in saved.text
    held = ask(cast, {"amount": 501})
    assert (held.team, held.min_approvals, held.expires_at - held.created_at) == (
        "finance",
        2,
        timedelta(minutes=90),
    )
    rule = Rule.objects.get()
    assert 'value="1h 30m"' in client.get(f"/rules/{rule.pk}/").text
    client.post(f"/rules/{rule.pk}/switch/", {"off": ""})
    assert ask(cast, {"amount": 501}).min_approvals == 1
    client.post(f"/rules/{rule.pk}/", {**DRAFT, **terms, "effect": "deny", "feedback": "Not today"})
    assert ask(cast).feedback == "Not today"
    client.post(f"/rules/{rule.pk}/delete/")
    assert ask(cast).is_pending
    assert [event.actor for event in events("rule.changed") + events("rule.deleted")] == ["ada"] * 3


def test_a_mistake_is_named_beside_its_field_and_the_draft_stays(cast):
    client = client_of(cast.user("ada"))
    for field, typed, cause in [
        ("condition", "args.amount >", "not valid CEL"),
        ("condition", "1 + 1", "true or false"),
        ("expires_in", "30", "its unit"),
        ("expires_in", "1,5h", "its unit"),
        ("expires_in", "1 month", "its unit"),
        ("expires_in", "9" * 400 + "d", "up to 3650d"),
        ("min_approvals", "0", "from 1 to"),
        ("tool", "Billing.*", "no wildcards"),
        ("escalate_to", "finance", "both a team and a time"),
    ]:
        for button in ({}, {"try": ""}):
            page = client.post("/rules/new/", {**DRAFT, field: typed, **button})
            assert page.status_code == 422
            assert cause in re.search(f'id="id_{field}_error">(.*?)</p>', page.text)[1]
            assert 'value="Big refunds"' in page.text
    assert not Rule.objects.exists()


def test_a_mistake_in_a_field_that_the_effect_hides_does_not_stop_the_save(cast):
    hidden = {"expires_in": "30", "escalate_after": "soon", "min_approvals": "two", "escalate_to": "legal"}
    client = client_of(cast.user("ada"))
    client.post("/rules/new/", {**DRAFT, **hidden, "effect": "deny"})
    client.post("/rules/new/", {**DRAFT, "name": "Other", "feedback": "a\x00b"})
    saved = Rule.objects.order_by("pk").values_list("effect", "expires_in", "min_approvals", "feedback")
    assert list(saved) == [("deny", None, 1, ""), ("require", None, 1, "")]


def test_a_rule_that_cannot_work_as_meant_is_saved_with_a_warning_that_stays(cast):
    client = client_of(cast.user("ada"))
    users.ensure_team(actor=SHELL, name="empty")
    late = {"escalate_to": "legal", "escalate_after": "2h"}
    for field, typed, warning in [
        ("min_approvals", {"team": "finance", "min_approvals": 3}, "only 2 active operators. The rest must"),
        ("min_approvals", {"team": "finance", "min_approvals": 4}, "cannot be approved"),
        ("min_approvals", {"team": "finance", "min_approvals": 4, **late}, "come from admins or legal"),
        ("min_approvals", {"min_approvals": 7}, "only 6 active operators"),
        ("team", {"team": "empty"}, "has no active operator"),
        ("escalate_to", {**late, "escalate_to": "gone"}, "There is no team gone"),
        ("escalate_after", {**late, "expires_in": "120m"}, "never escalates"),
    ]:
        assert warning in beside(client.post("/rules/new/", {**DRAFT, **typed, "try": ""}), field)
        saved = client.post("/rules/new/", {**DRAFT, **typed}, follow=True)
        assert (saved.text.count(warning), client.get("/rules/").text.count(warning)) == (2, 1)
        assert warning in beside(client.get(f"/rules/{Rule.objects.get().pk}/"), field)
        Rule.objects.all().delete()
    sound = {"team": "finance", "min_approvals": 2, "expires_in": "3h", "condition": "args.a / 100 > 5"}
    assert "field-warning" not in client.post("/rules/new/", {**DRAFT, **late, **sound}, follow=True).text


@pytest.mark.databases("sqlite", "postgres")
def test_emptying_or_removing_a_team_warns_of_what_names_it(cast):
    client = client_of(cast.user("ada"))
    rules.create_rule(actor=SHELL, spec=RuleSpec("Contracts", "require", team="legal"))
    rules.create_rule(actor=SHELL, spec=RuleSpec("Unrelated", "require", tool="Other", min_approvals=50))
    ask(cast), ask(cast, terms={"team": "finance"}), decide(cast, ask(cast), by="lee")
    lee = cast.user("lee")
    team = lee.teams.get()
    page = OpenForm(client, f"/people/{lee.pk}/", "Save").send(teams=[]).text
    assert "“Contracts”: The team legal has no active operator" in page
    assert "Unrelated" not in page
    assert 'data-confirm="legal is named by the rule “Contracts” and 2 waiting requests.' in page
    assert (
        "still named by the rule “Contracts”"
        in client.post(f"/people/teams/{team.pk}/delete/", follow=True).text
    )
    assert "There is no team legal" in client.get("/rules/").text


def test_saving_keeps_a_team_that_does_not_exist_yet(cast):
    rule = rules.create_rule(actor=SHELL, spec=RuleSpec("r", "require", team="future"))
    assert '<option value="future" selected>' in client_of(cast.user("ada")).get(f"/rules/{rule.pk}/").text


@pytest.mark.databases("sqlite", "postgres")
def test_a_trial_counts_what_it_would_decide_and_where_people_differed(cast):
    approved = decide(cast, ask(cast, {"amount": 10}))
    denied = decide(cast, ask(cast, {"amount": 20}, summary="The fraud"), "deny")
    edited = decide(cast, ask(cast, {"amount": 30}), arguments={"amount": 300})
    ask(cast, {"amount": 40}, terms={"risk": "high"})
    decide(cast, ask(cast, {"amount": 900}), "deny")
    decide(cast, ask(cast, {"amount": 1}, tool="Hotel"), "deny")
    broken = ask(cast, {"total": 5})

    allow = tried("allow", "args.amount < 50")
    assert (allow.tried, allow.matched, allow.decided, allow.disagreements) == (6, 4, 3, [edited, denied])
    assert [request for request, _ in allow.errors] == [broken]
    deny = tried("deny", "args.amount < 50")
    assert (deny.decided, deny.disagreements) == (4, [approved])

    draft = {**DRAFT, "effect": "allow", "condition": "args.amount < 50", "try": ""}
    page = client_of(cast.user("ada")).post("/rules/new/", draft).text
    assert re.findall(r"<dd>(\d+)</dd>", page) == ["6", "3", "1", "2"]
    assert "The fraud" in page
    assert not Rule.objects.exists()


def test_a_trial_yields_to_stricter_rules_but_not_to_the_one_it_replaces(cast):
    ask(cast)
    stricter = rules.create_rule(actor=SHELL, spec=RuleSpec("stricter", "require"))
    assert (tried("allow").decided, tried("allow", replacing=stricter.pk).decided) == (0, 1)


@pytest.mark.long
@pytest.mark.databases("sqlite", "postgres")
def test_a_trial_says_what_the_saved_rule_does_whatever_rules_and_edits_once_added(cast, engine):
    def calls():
        return [
            engine.start(refund(840)).requests.get(),
            engine.start(refund(840), gate={"min_approvals": 2}).requests.get(),
            ask(cast, {"amount": 840}),
            ask(cast, {"amount": 840}, terms={"min_approvals": 2}),
            ask(cast, {"amount": 840}, terms={"risk": "high"}),
            ask(cast, {"amount": 40}),
        ]

    quorum = engine.rule("require", "args.amount > 500", min_approvals=2)
    decide(cast, calls()[-1], arguments={"amount": 900})
    spec = RuleSpec("Up to 1000", "allow", condition="args.amount <= 1000")
    assert trial.try_rule(actor=SHELL, spec=spec).decided == 1
    client_of(cast.user("ada")).post(f"/rules/{quorum.pk}/switch/", {"off": ""})
    result = trial.try_rule(actor=SHELL, spec=spec)
    rules.create_rule(actor=SHELL, spec=spec)
    assert (result.decided, result.unsure) == (sum(request.automatic for request in calls()), 0) == (3, 0)


def test_a_trial_counts_an_old_request_in_when_it_cannot_tell_and_says_so(cast):
    for earlier in (ask(cast, {"amount": 1}), ask(cast, {"amount": 2}, terms={"min_approvals": 2})):
        decide(cast, earlier, "deny")
    quorum = rules.create_rule(actor=SHELL, spec=RuleSpec("Two", "require", min_approvals=2))
    ask(cast, {"amount": 3}), ask(cast, {"amount": 4}, terms={"risk": "high"})
    rules.delete_rule(actor=SHELL, rule_id=quorum.pk)
    Request.objects.update(allowable=None)
    results = [tried("allow", f"args.amount == {amount}") for amount in (1, 2, 3, 4)]
    assert [(each.decided, each.unsure) for each in results] == [(1, 0), (0, 0), (1, 1), (0, 0)]
    page = client_of(cast.user("ada")).post("/rules/new/", {**DRAFT, "effect": "allow", "try": ""})
    assert "1 of those it would approve is too old" in page.text


def test_a_trial_does_not_guess_what_another_rule_makes_of_a_redacted_value(cast):
    ask(cast, {"iban": "DE02"}, redact=["iban"])
    rules.create_rule(
        actor=SHELL, spec=RuleSpec("Abroad", "require", condition="!args.iban.startsWith('DE')")
    )
    assert [(tried(effect).tried, tried(effect).redacted) for effect in ("allow", "deny")] == [(0, 1), (1, 0)]


def test_a_trial_cannot_spell_out_a_redacted_value(cast):
    ask(cast, {"password": "hunter2", "memo": "use hunter2"}, redact=["password"])
    assert tried("deny", "args.password.startsWith('h')").redacted == 1
    assert tried("deny", "args.memo.contains('hunter')").redacted == 1
    for condition in ("args['pass' + 'word'].startsWith('h')", "args['me' + 'mo'].contains('hunter')"):
        assert (tried("deny", condition).tried, tried("deny", condition).matched) == (1, 0)


def test_a_standing_approval_is_listed_and_revoking_it_brings_people_back(cast, engine):
    run = engine.start(refund(1), do("ship", order="A-1"), refund(2), gate={"team": "finance"})
    engine.decide(engine.request(run), by="fay", standing=True)
    engine.rule("deny", tool="Other", name="For admins' eyes")
    revoke = f"/rules/{Rule.objects.get(run=run).pk}/delete/"
    page = client_of(cast.user("finn")).get("/rules/").text
    assert (revoke in page, "Shop.refund" in page, "For admins" in page) == (True, True, False)
    assert client_of(cast.user("finn")).post(revoke).status_code == 302
    engine.decide(engine.request(run))
    assert engine.request(run).arguments["amount"] == 2


def test_the_manuals_conditions_hold_when_it_says():
    manual = (ROOT / "docs/operate/rules.md").read_text()
    examples = re.findall(r"^\| `([^`]*(?:args|context)\.[^`]*)` \|", manual, re.M)
    risky = (
        {"amount": 500.5, "to": "a@else.org", "paths": ["/tmp/a", "/etc/b"]},
        conditions.Facts({"tenant": "acme"}),
    )
    harmless = (
        {"amount": 500, "to": "A@Example.COM", "paths": ["/tmp/a"]},
        conditions.Facts({"tenant": "initech"}),
    )
    results = [
        (conditions.holds(example, *risky), conditions.holds(example, *harmless)) for example in examples
    ]
    assert results == [(True, False)] * 5


def test_a_trial_skips_only_conditions_that_name_the_redacted_argument_itself(cast):
    ask(cast, {"pin": "4711", "shipping": 5}, redact=["pin"])
    assert tried("deny", "args.shipping > 1").decided == 1
    assert tried("deny", "args['pin'] == '4711'").redacted == 1

import re
from datetime import timedelta
from html import unescape

import pytest
from django.utils.html import strip_tags

from hitl_console.accounts.actors import SHELL
from hitl_console.base import clock
from hitl_console.base.db import transaction
from hitl_console.core import overdue, rules
from hitl_console.core.history.corrections import Corrections
from hitl_console.core.requests import closing
from tests.web.helpers import ask, client_of, decide, downloaded, table_of
from tests.web.visiting import words


def rows_in(page):
    body = page.text.split('id="corrections"')[1].split("</section>")[0].split("<tbody>")[1]
    return body.split("</tbody>")[0].split("<tr>")[1:]


def read(page):
    return [" ".join(strip_tags(row.replace("</", " </")).split()) for row in rows_in(page)]


def test_only_what_people_denied_or_edited_is_a_correction(cast):
    def edited(summary, **terms):
        return decide(cast, ask(cast, summary=summary, terms=terms), arguments={"amount": 1})

    decide(cast, ask(cast))
    decide(cast, ask(cast, summary="Denied"), "deny")
    edited("Edited")
    decide(cast, edited("Both", min_approvals=2), "deny", by="ada")
    edited("Waits", min_approvals=2)
    edited("Expires", min_approvals=2, expires_in=timedelta(seconds=5))
    with transaction():
        closing.cancel(ask(cast), SHELL, "Not needed.")
    for effect, amount in (("allow", 2), ("deny", 3)):
        rules.create_rule(
            actor=SHELL, spec=rules.RuleSpec(effect, effect, condition=f"args.amount == {amount}")
        )
        ask(cast, {"amount": amount})
    ask(cast, tool="Undecided")
    clock.offset += timedelta(seconds=10)
    overdue.settle_all()

    audrey = client_of(cast.user("audrey"))
    # Today's requests are read themselves, and then their day's summary.
    for _ in range(2):
        page = audrey.get("/insights/")
        assert read(page) == ["Billing.refund support – – – – – 3 of 4 3 of 4"]
        assert "Denied or edited 3 of 4" in words(page)
        link = unescape(re.search(r'href="(/history/[^"]*)"', rows_in(page)[0])[1])
        assert sorted(row[0].split()[0] for row in table_of(audrey.get(link))) == ["Both", "Denied", "Edited"]
        assert downloaded(audrey.get(link.replace("/?", "/decisions.csv?"))).count("Billing") == 3
        clock.offset += timedelta(days=2)
        audrey = client_of(cast.user("audrey"))


def test_each_tool_shows_how_its_rate_changed(cast):
    for denials in (6, 1):
        clock.offset += timedelta(days=2)
        for number in range(10):
            request = ask(cast, terms={"team": "finance"})
            decide(cast, request, "deny" if number < denials else "approve", by="fay")
    decide(cast, ask(cast, tool="<b>Sign", terms={"team": "legal"}), "deny", by="lee")
    refunds = "Billing.refund support – – – – 60% 6 of 10 – 10% 1 of 10 35% 7 of 20"
    signing = "&lt;b&gt;Sign.refund support – – – – – – 1 of 1 1 of 1"

    def page(name, **query):
        return client_of(cast.user(name)).get("/insights/", {"days": 7, **query})

    assert read(page("audrey")) == [refunds, signing]
    assert (read(page("fay")), read(page("lee"))) == ([refunds], [signing])
    one = page("audrey", agent="SUPPORT", tool="billing.refund")
    assert read(one) == [refunds]
    assert re.findall(r"Denied or edited: (.*?)</title>", one.text) == ["6 of 10", "1 of 10"]
    assert (' hollow"' in one.text, ' hollow"' in page("lee").text) == (False, True)


@pytest.mark.parametrize(("corrected", "percent"), [(0, 0), (1, 1), (346, 35), (999, 99), (1000, 100)])
def test_rounding_never_says_none_or_all(corrected, percent):
    assert Corrections(corrected, 1000).percent == percent

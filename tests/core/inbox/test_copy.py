"""The copy of the pending requests makes lists quicker, and must never change what it finds."""

import random
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import connection

from hitl_console.accounts.actors import SHELL
from hitl_console.base import clock
from hitl_console.core.history import erasure
from hitl_console.core.inbox import copy, listing
from hitl_console.core.models import Request
from hitl_console.web import filtering
from hitl_console.web.presenters import inbox_list
from tests.support.engine import decide
from tests.web.visiting import ask

PIECES = (
    *(
        "Hilton",
        "hôtel",
        "МОСКВА",
        "Straße",
        "STRASSE",
        "ΟΔΟΣ",
        "οδος",
        "İz",
        "ıs",
        "ſ",
        "ǅ",
        "K",
        "東京",
        "🙂",
    ),
    *("50", "500", "Z-77", "7é", "é", "a", *"%_\\*?[]^-\"'\n "),
)


def copied():
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT text FROM core_pending UNION ALL SELECT upper(spelling) FROM core_pending_value"
        )
        return "\n".join(text for (text,) in cursor.fetchall())


def found(search):
    return inbox_list.list_page(SHELL, {"q": search, "order": "oldest"}).page.rows


@pytest.mark.parametrize("walked", [2, 500])
def test_a_search_finds_what_reading_every_request_finds(cast, monkeypatch, walked):
    monkeypatch.setattr(listing, "_WALKED", walked)
    monkeypatch.setattr(listing, "_SMALL_VIEW", walked)
    chance, request, texts = random.Random(walked), ask(cast), []
    for number in range(40):
        request.pk, request.created_at = None, clock.now() - timedelta(seconds=number)
        column, text = copy.SEARCHED[number % 7], "".join(chance.choices(PIECES, k=5))
        request.save(force_insert=True)
        value = {"note": text} if column in ("arguments", "context") else text
        Request.objects.filter(pk=request.pk).update(**{column: value})
        texts.append(text)
    searches = [*PIECES]
    for text in texts * 2:
        start = chance.randrange(len(text))
        searches.append(
            chance.choice([str, str.lower, str.upper])(text[start : start + chance.randint(2, 8)])
        )
    hits = 0
    for search in (each for each in searches if each.strip() and '"' not in each):
        plain = Request.objects.filter(filtering.search_condition(search, copy.SEARCHED))
        assert found(search) == list(plain.order_by("created_at")), search
        hits += plain.exists()
    assert hits > 60


def test_a_rare_request_is_found_by_its_id_and_by_text_of_any_length(cast, monkeypatch):
    monkeypatch.setattr(listing, "_WALKED", 1)
    monkeypatch.setattr(listing, "_SMALL_VIEW", 1)
    _, _, plain, long, numbered = (ask(cast) for _ in range(5))
    Request.objects.filter(pk=long.pk).update(arguments={"note": "word " * 5000 + "Hilton's 77"})
    Request.objects.filter(pk=numbered.pk).update(summary=f"{'8' * 3000} {'9' * 50} a\\b&c:*")
    assert found("hilton's") == found("77") == [long]
    assert found("9" * 50) == found("a\\b&c") == [numbered]
    assert found("9" * 49) == []
    assert found(str(plain.pk)) == [plain]


def test_an_order_by_a_number_lists_each_request_once_however_many_numbers_it_has(cast, monkeypatch):
    monkeypatch.setattr(listing, "_WALKED", 1)
    many = {f"name{number}": number for number in range(400)}
    lacking, having, other = (ask(cast, arguments=each) for each in (many, many | {"weight": 1}, {"a": 1}))
    assert inbox_list.list_page(SHELL, {"order": "largest:weight"}).page.rows == [having, lacking, other]


def test_the_copy_has_only_what_a_pending_request_shows(cast):
    arguments = {"hotel": "Hilton", "card": "visa-secret"}
    request = ask(cast, "Book", arguments=arguments, redact=["card"], editable=["hotel"], min_approvals=2)
    assert found("hilton") == [request]
    assert "SECRET" not in copied()
    assert found("card:visa-secret") == []

    decide(cast.actor("olive"), request, arguments={**request.arguments, "hotel": "Savoy"})
    assert found("savoy") == found("hotel:savoy") == [request]
    # As late redaction writes it.
    Request.objects.update(summary="Book", arguments={"hotel": "[redacted]"})
    assert found("redacted") == [request]
    assert "SAVOY" not in copied()

    request.refresh_from_db()
    decide(cast.actor("oscar"), request, "deny")
    assert copied() == ""
    erasure.erase_request(actor=SHELL, request_id=request.pk)
    assert copied() == ""


@pytest.mark.databases("sqlite")
def test_migrate_restores_the_triggers_that_remaking_the_table_drops(cast):
    with connection.schema_editor() as editor:
        editor._remake_table(Request)
    meanwhile = ask(cast, "Hilton")
    assert found("hilton") == []
    call_command("migrate", verbosity=0)
    later = ask(cast, "Hilton")
    assert found("hilton") == found("amount=50") == [meanwhile, later]


def test_odd_values_are_stored_and_do_not_hide_the_others(cast):
    request = ask(cast)
    odd = {"nul": "a\0b", "half": "\ud800", "text": "\\u0000", "huge": 10**400, "tiny": 1e-320, "n" * 3000: 1}
    odd |= {
        "long": "".join(map(chr, range(0x4E00, 0x5E00))),
        "many": list(range(5000)),
        "deep": {"amount": 7},
    }
    Request.objects.update(arguments=odd, context={"unheard_of": float("nan")})
    assert found("deep.amount=7") == found("many=3") == [request]

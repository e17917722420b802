import re

import pytest
from django.urls import reverse

from hitl_console.core.models import Run
from tests.support.engine import do, refund
from tests.web.visiting import visitor, words

sqlite_only = pytest.mark.databases("sqlite")


def test_the_timeline_tells_turns_calls_waits_and_decisions_in_order(engine, cast):
    request = engine.ask(do("lookup", text="it"), refund())
    engine.advance(minutes=5)
    engine.decide(request)
    response = visitor(cast, "rita").get(f"/runs/{request.run_id}/")
    kinds = re.findall(r'data-kind="(\w+)"', response.text)
    assert kinds == ["model", "tool", "model", "asked", "decided", "tool", "model"]
    page = words(response)
    assert "Approved by olive after 5m" in page
    read = sum(turn.input_tokens for turn in request.run.usage.all())
    assert read > 0
    assert f"{read:,} tokens in" in page


def test_cancelling_by_filter_takes_only_the_person_s_own_matching_runs_that_they_saw(engine, cast):
    mine = engine.start(input="Refund one")
    spared = [engine.start(input="Something else"), engine.start(input="Refund two", by="rex")]
    rita = visitor(cast, "rita")
    response = rita.get("/runs/", {"q": "refund"})
    assert "Cancel 1 matching run " in words(response)
    spared.append(engine.start(input="Refund started since"))
    rita.post(re.search(r'action="(/runs/cancel[^"]+)"', response.text)[1])
    assert list(Run.objects.filter(status="cancelled")) == [mine]
    assert "Cancel" not in words(visitor(cast, "olive").get("/runs/", {"status": "waiting"})).replace(
        "Cancelled", ""
    )


@sqlite_only
def test_a_run_is_cancelled_retried_and_erased_only_by_those_who_may(engine, cast):
    run = engine.start()
    path, rita, olive = f"/runs/{run.pk}/", visitor(cast, "rita"), visitor(cast, "olive")
    assert visitor(cast, "rex").get(path).status_code == 404
    assert "Cancel run" not in words(olive.get(path))
    assert olive.post(f"{path}cancel/").status_code == 403
    assert "Retry" in words(rita.post(f"{path}cancel/", follow=True))
    assert "Erase" not in words(rita.get(path))
    assert f"{path}erase/" in visitor(cast, "ada").get(path).text
    assert "Queued" in words(rita.post(f"{path}retry/", follow=True))


@sqlite_only
def test_starting_a_run_names_each_mistake(engine, cast):
    rita, good = visitor(cast, "rita"), {"agent": "puppet", "input": " Hi\r\nthere "}
    for mistake in ({"agent": "nobody"}, {"input": "\x00"}, {"context": "{"}, {"context": "[]"}):
        assert rita.post("/runs/new/", good | mistake).json()["fields"].keys() == mistake.keys()
    assert visitor(cast, "olive").post("/runs/new/", good).status_code == 403
    rita.post("/runs/new/", good | {"context": ' {"ticket": 7}\r\n'})
    assert list(Run.objects.values_list("input", "context")) == [("Hi\nthere", {"ticket": 7})]


@sqlite_only
def test_a_run_with_no_input_is_started_and_named_wherever_it_shows(engine, cast):
    rita = visitor(cast, "rita")
    path = rita.post("/runs/new/", {"agent": "puppet", "input": " "}).json()["go"]
    assert f'<a href="{path}"><em>No input</em></a>' in rita.get("/runs/").text
    assert "No input" in words(rita.get(path))
    assert (
        "input"
        in rita.post(reverse("follow_up", args=[Run.objects.get().pk]), {"input": " "}).json()["fields"]
    )
    request = engine.start(input="").requests.get()
    assert "No input" in words(visitor(cast, "ada").get(f"/runs/{request.run_id}/erase/"))
    assert "No input" in words(visitor(cast, "olive").get(f"/requests/{request.pk}/"))


def test_a_denied_call_shows_as_not_run_rather_than_failed(engine, cast):
    request = engine.decide(engine.ask(), "deny")
    page = visitor(cast, "rita").get(f"/runs/{request.run_id}/").text
    assert ("Not run<" in page, "Failed<" in page) == (True, False)


@sqlite_only
def test_a_start_or_a_follow_up_that_is_sent_again_leads_to_the_same_run(engine, cast):
    engine.start()
    rita, path = visitor(cast, "rita"), reverse("start_run")
    for _ in range(2):
        page, before = rita.get(path.removesuffix("follow-up/")), Run.objects.count()
        key = re.search(r'name="form_key" value="([^"]+)"', page.text)[1]
        form = {"agent": "puppet", "input": "Again", "form_key": key}
        first = rita.post(path, form).json()["go"]
        rita.post(f"{first}cancel/")
        assert (rita.post(path, form).json()["go"], Run.objects.count()) == (first, before + 1)
        path = f"{first}follow-up/"

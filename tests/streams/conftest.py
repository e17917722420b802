from contextlib import contextmanager

import pytest
from django.test import Client

from hitl_console import hints
from hitl_console.core.runs import partials
from hitl_console.engine.attempts.relay import relay
from tests.streams.chat import Chat


@pytest.fixture
def get(cast):
    """A run's events so far, from Django in this process."""
    client = Client(headers={"Authorization": f"Bearer {cast.token('rita')}"})
    return lambda run, headers=None: client.get(f"/api/v1/runs/{run.pk}/events", headers=headers)


@pytest.fixture
def read(get):
    def read(run, chat=None):
        chat = chat or Chat()
        return chat.read(get(run, {"Last-Event-ID": chat.last_id}).text)

    return read


@pytest.fixture
def relayed(monkeypatch):
    """The number and text of each partial, if the relay were to send one after every token."""
    sent = []

    @contextmanager
    def relaying(writing):
        def send():
            writing.has_grown = True
            relay._send([writing])

        yield send

    monkeypatch.setattr(relay, "is_running", True)
    monkeypatch.setattr(relay, "relaying", relaying)
    monkeypatch.setattr(
        hints, "replies_grew", lambda sealed: sent.extend(map(partials.unseal, sealed.values()))
    )
    return sent

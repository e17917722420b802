import logging
import threading
import warnings
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from io import StringIO
from ipaddress import ip_network

import apprise
import pytest
from django.test import override_settings

from hitl_console.base import clock
from hitl_console.core.outside import asking
from hitl_console.core.requests import deciding
from hitl_console.core.terms import Demand, Terms, declared_terms
from hitl_console.notifications import destinations, dispatcher, outbox, sending
from hitl_console.notifications.models import TOPICS, Destination
from tests.notifications.peers import Mailbox, Receiver
from tests.notifications.slack_mock import SlackMock


class Desk:
    """An admin, a caller who asks, and the dispatcher's rounds taken by hand."""

    def __init__(self, cast):
        self.admin, self.caller = cast.actor("ada"), cast.actor("rita", "token")

    def channel(self, url, name="ops", **options):
        return self._add("channel", name, url, options)

    def webhook(self, url, name="ledger", **options):
        return self._add("webhook", name, url, options)

    def slack_channel(self):
        return self._add("slack", "approvals", "", {"slack_channel": "#approvals"})

    def _add(self, medium, name, url, options):
        options.setdefault("topics", TOPICS[medium])
        return destinations.add_destination(actor=self.admin, medium=medium, name=name, url=url, **options)

    def ask(self, summary="Refund 500", arguments=None, redact=(), **terms):
        return asking.ask(
            actor=self.caller,
            agent="shop",
            tool="refund",
            summary=summary,
            arguments=arguments or {"amount": 500},
            redact=redact,
            terms=terms_of(**terms),
        )

    def decide(self, request, action="approve"):
        return deciding.decide(
            actor=self.admin, request_id=request.pk, action=action, version=request.version
        )

    def let_pass(self, **time):
        clock.offset += timedelta(**time)

    def dispatch(self):
        for destination in Destination.objects.all():
            while outbox.collect(destination):
                pass
            if sending.claim(destination):
                sending.drain(destination, threading.Event())

    @contextmanager
    def dispatchers(self, count=1):
        stop = threading.Event()
        threads = [threading.Thread(target=dispatcher.run, args=[stop]) for _ in range(count)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join()


@pytest.fixture(scope="session")
def apprise_services():
    # Loading them imports a module that Python 3.11 deprecates.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'imghdr' is deprecated")
        apprise.NotificationManager().load_modules()


@pytest.fixture
def desk(cast, apprise_services, monkeypatch):
    monkeypatch.setattr(clock, "offset", timedelta())
    monkeypatch.setattr(dispatcher, "_POLL_SECONDS", 0.03)
    with override_settings(HITL_DIGEST_SECONDS=0, HITL_WEBHOOK_ALLOWED_NETWORKS=[ip_network("127.0.0.1")]):
        yield Desk(cast)


@pytest.fixture
def full_log(caplog):
    """All that reaches the root logger, at any level. caplog also listens where nothing else does."""
    caplog.set_level(logging.DEBUG)
    handler = logging.StreamHandler(StringIO())
    logging.root.addHandler(handler)
    yield handler.stream
    logging.root.removeHandler(handler)


@pytest.fixture
def slack(monkeypatch):
    # slack_sdk would send even a loopback call through a proxy.
    for name in ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"):
        monkeypatch.delenv(name, raising=False)
    with SlackMock() as mock, override_settings(HITL_SLACK_API_URL=mock.url):
        yield mock


@pytest.fixture
def mailbox():
    box = Mailbox()
    box.start()
    yield box
    box.stop()


@pytest.fixture
def new_receiver():
    with ExitStack() as running:

        def make():
            receiver = Receiver()
            running.callback(receiver.stop)
            return receiver

        yield make


@pytest.fixture
def receiver(new_receiver):
    return new_receiver().start()


def terms_of(teams=(), min_approvals=1, escalate_to="", escalate_after=None, **rest):
    if "stages" in rest:
        return declared_terms(**rest)
    demand = Demand(teams, min_approvals, escalate_to=escalate_to, escalate_after=escalate_after)
    return Terms(demands=(demand,), **rest)

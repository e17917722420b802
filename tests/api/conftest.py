from contextlib import ExitStack
from datetime import timedelta

import httpx
import pytest
from django.core.handlers.wsgi import WSGIHandler

from hitl_client import Client
from hitl_console.base import clock
from tests.api.calls import Caller, Line


class _Django(httpx.WSGITransport):
    def __init__(self):
        handler = WSGIHandler()

        def app(environ, start_response):
            response = handler(environ, start_response)
            # httpx would not close it, and that is what gives the database connection back.
            response.close()
            return [response.content]

        super().__init__(app)


@pytest.fixture
def transport(database):
    """Django in this process, where `wait` returns at once."""
    return _Django()


@pytest.fixture
def caller(request, cast, transport):
    """`caller("fay")` calls the web process if the test has a stack, else Django in this process."""
    with ExitStack() as callers:

        def make(name, *roles, agents=()):
            token = cast.token(name, *roles, agents=agents)
            if "bare_stack" in request.fixturenames:
                return callers.enter_context(Caller(request.getfixturevalue("bare_stack").url, token))
            return callers.enter_context(Caller("http://localhost", token, transport=transport))

        yield make


@pytest.fixture
def asker(caller):
    return caller("rita")


@pytest.fixture
def stranger(caller):
    return caller("rex")


@pytest.fixture
def decider(caller):
    return caller("olive")


@pytest.fixture
def auditor(caller):
    return caller("audrey")


@pytest.fixture
def admin(caller):
    return caller("ada")


@pytest.fixture
def line(transport, decider):
    return Line(transport, decider)


@pytest.fixture
def client(line, asker):
    with Client("http://localhost/", asker.token, http=httpx.Client(transport=line)) as client:
        yield client


@pytest.fixture
def pass_time(monkeypatch):
    return lambda seconds: monkeypatch.setattr(clock, "offset", clock.offset + timedelta(seconds=seconds))


@pytest.fixture
def web(bare_stack):
    """Redis and a web process, with no worker."""
    bare_stack.start_web()
    return bare_stack

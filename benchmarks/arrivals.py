"""How soon a new request reaches every operator. The targets, at p95: 100 ms for 100, 250 ms for 1,000."""

from tests.support import django_setup  # noqa: F401  Django must be set up before any model is imported.

# isort: split
import asyncio
import gc
import json
import resource
import time
from contextlib import AsyncExitStack

from django.conf import settings
from django.contrib import auth
from websockets.asyncio.client import ClientConnection, connect

from benchmarks._common import consoles, report, spread
from hitl_console.accounts.models import Team, User
from hitl_console.accounts.session_store import SessionStore
from hitl_console.core.models import Request
from tests.support.cast import Cast
from tests.support.stack import Stack
from tests.web.visiting import ask

# How many operators, and how many arrivals. With 1,000, these last long enough for every socket's access to
# be checked again meanwhile.
ROUNDS = ((100, 30), (1000, 60))
TEAMS = 20


def main() -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for stack, cast in consoles(on_sqlite=False):
        asyncio.run(_measure(stack, cast))


async def _measure(stack: Stack, cast: Cast) -> None:
    teams = [Team.objects.create(name=f"team-{number}") for number in range(TEAMS)]
    sockets: list[ClientConnection] = []
    async with AsyncExitStack() as opened:
        for operators, arrivals in ROUNDS:
            for number in range(len(sockets), operators):
                user = User.objects.create(username=f"operator-{number}", roles=["operator", "requester"])
                user.teams.add(teams[number % TEAMS])
                cookie = {"Cookie": f"{settings.SESSION_COOKIE_NAME}={_sign_in(user)}"}
                url = f"ws://127.0.0.1:{stack.port}/ws/"
                socket = connect(url, origin=stack.url, additional_headers=cookie, proxy=None)
                sockets.append(await opened.enter_async_context(socket))
            gc.freeze()  # This process stands in for the browsers, so its own pauses must not count.
            times = [await _time_arrival(cast, sockets) for _ in range(arrivals + 1)]
            report(f"New request to all of {operators:,} operators", spread(times[1:]))


def _sign_in(user: User) -> str | None:
    """Return the key of a new session. A test client for each would take longer than the measuring."""
    session = SessionStore()
    session[auth.SESSION_KEY], session[auth.HASH_SESSION_KEY] = str(user.pk), user.get_session_auth_hash()
    session[auth.BACKEND_SESSION_KEY] = settings.AUTHENTICATION_BACKENDS[0]
    session.create()
    return session.session_key


async def _time_arrival(cast: Cast, sockets: list[ClientConnection]) -> float:
    """From before the request is written until the last of the sockets has its row."""
    await asyncio.sleep(0.25)
    started = time.perf_counter()
    request = ask(cast)
    for socket in sockets:
        await _receive_row(socket, request)
    return time.perf_counter() - started


async def _receive_row(socket: ClientConnection, request: Request) -> None:
    while not (rows := json.loads(await socket.recv()).get("rows")):
        pass
    assert rows[0]["id"] == str(request.pk)


if __name__ == "__main__":
    main()

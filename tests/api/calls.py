"""Calling the API as one person."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import httpx
from django.db import connections


class Caller(httpx.Client):
    def __init__(self, url, token, **options):
        self.token = token
        headers = {"Authorization": f"Bearer {token}"}
        super().__init__(base_url=f"{url}/api/v1", headers=headers, timeout=90, **options)

    def made(self, path, body):
        response = self.post(path, json=body)
        assert response.status_code == 201, response.text
        return response.json()

    def ask(self, **fields):
        return self.made(
            "/requests", {"tool": "refund", "arguments": {"order": "A-1", "amount": 120}, **fields}
        )

    def rule(self, **fields):
        return self.made("/rules", {"name": f"A rule {uuid4()}", **fields})

    def read(self, request, **params):
        return self.get(f"/requests/{request['id']}", params=params).json()

    def act(self, request, verb, **body):
        return self.post(f"/requests/{request['id']}/{verb}", json=body or None)

    def decide(self, request, action, **fields):
        return self.act(request, "decision", **{"action": action, "version": request["version"], **fields})

    def everything(self, path, **params):
        page = self.get(path, params=params).json()
        rest = page["next_cursor"] and self.everything(path, **{**params, "cursor": page["next_cursor"]})
        return page["items"] + (rest or [])

    def pending(self):
        return self.everything("/requests", status="pending")


def refusal(response):
    """The status and code of a reply that must be problem details."""
    assert response.headers["Content-Type"] == "application/problem+json", response.text[:300]
    problem = response.json()
    assert problem["status"] == response.status_code
    assert problem["type"] and problem["title"] and problem["detail"]  # noqa: PT018
    return response.status_code, problem["code"]


def at_once(jobs):
    barrier = threading.Barrier(len(jobs))

    def run(job):
        barrier.wait()
        try:
            return job()
        finally:
            connections.close_all()

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(run, jobs))


class Line(httpx.BaseTransport, httpx.AsyncBaseTransport):
    """The way to the real API. `meanwhile` is what happens while the client waits."""

    def __init__(self, transport, decider):
        self.transport, self.decider = transport, decider
        self.meanwhile = lambda request: decider.decide(request, "approve")
        self.lose_replies_to = []

    def edits(self, **changes):
        def edit(request):
            reply = self.decider.decide(request, "approve", arguments={**request["arguments"], **changes})
            assert reply.status_code == 200, reply.text

        self.meanwhile = edit

    def handle_request(self, request):
        if request.method == "GET":
            for pending in self.decider.pending():
                self.meanwhile(pending)
        response = self.transport.handle_request(request)
        content = response.read()
        if (verb := request.url.path.rpartition("/")[2]) in self.lose_replies_to:
            self.lose_replies_to.remove(verb)
            raise httpx.ReadError("The connection was cut.")
        return httpx.Response(response.status_code, content=content)

    async def handle_async_request(self, request):
        return await asyncio.to_thread(self.handle_request, request)

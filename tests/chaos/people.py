"""A requester and racing operators. They use only the API, and keep their own record of what they sent."""

import math
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import httpx

from tests.support.waiting import wait_until

OPERATORS = ("olive", "oscar", "fay", "finn")
FINANCE = ("fay", "finn")
ACTIVITIES = (
    *("look_up", "pay", "pay", "pay_by_quorum", "pay_in_stages"),
    *("pay_within_budget", "pay_within_budget", "pay_idempotently", "confirm_and_pay"),
)
# So many runs in a row share a budget, which has room for about half of their calls.
RUNS_PER_CUSTOMER, BUDGET = 20, 2000
MILLIS = (0, 200, 2000, 2000)
# Some decisions reach a held run, and some come after it has parked or lost its worker.
LONGEST_THOUGHT_SECONDS = 8


@dataclass
class Vote:
    person: str
    request: dict
    action: str
    amount: int
    sent_at: float
    # None if the reply was lost or was a server error: the vote may or may not have counted.
    status: int | None = None
    reply: dict | None = None
    replied_at: float = math.inf

    @property
    def order(self):
        return self.request["arguments"]["order"]


class People:
    def __init__(self, seed, cast, urls):
        self.votes = []
        self.runs = {}
        self.activities = {}
        self.cancelled = set()
        self.inbox_filter = "&agent=bank"
        self._seed, self._urls = seed, urls
        self._tokens = {name: cast.token(name) for name in ("rita", *OPERATORS)}
        self._client = httpx.Client(timeout=20, trust_env=False)
        self._looked_at = set()
        self._deciders = []
        self._leaving = threading.Event()
        self._watcher = threading.Thread(target=self._watch_inbox)

    def __enter__(self):
        self._watcher.start()
        return self

    def __exit__(self, *_):
        self._leaving.set()
        self._watcher.join()
        for decider in self._deciders:
            decider.join()
        self._client.close()

    def start_runs(self, numbers):
        pause = 1.5 / len(numbers)
        for number in numbers:
            wait_until(lambda number=number: self._start_run(number), timeout=120)
            time.sleep(pause)

    def start_other(self, key, agent, **context):
        """A run that a fault needs. Gives its id."""
        body, headers = {"agent": agent, "context": context}, {"Idempotency-Key": key}
        self.runs[key] = wait_until(lambda: self._send("rita", "POST", "/runs", body, headers)[1])["id"]
        return self.runs[key]

    def start_held(self, order):
        self.activities[order] = "confirm_and_pay"
        call = {"name": "Bank.confirm_and_pay", "args": {"order": order, "amount": 1, "millis": 0}}
        return self.start_other(order, "crowd", script=[[call]])

    def approve(self, row):
        request = {"id": str(row.pk), "run_id": str(row.run_id), "kind": row.kind, "version": row.version}
        self._vote("olive", {**request, "arguments": row.arguments}, "approve", row.arguments["amount"])

    def _start_run(self, number):
        """False if no reply came. The same number is the same run, so it can be sent again."""
        dice = random.Random(f"{self._seed} run {number}")
        script = [
            [self._call(dice, f"{number}-{turn}-{index}") for index in range(dice.choice([1, 1, 2]))]
            for turn in range(dice.choice([1, 1, 2]))
        ]
        context = {
            "script": script,
            "customer": number // RUNS_PER_CUSTOMER,
            "order_kinds": self._kinds(script),
        }
        body = {"agent": "bank", "input": "Pay.", "context": context}
        status, run = self._send("rita", "POST", "/runs", body, {"Idempotency-Key": str(number)})
        if status == 201:
            self.runs[number] = run["id"]
        return status == 201

    def _kinds(self, script):
        return {
            call["args"]["order"]: self.activities[call["args"]["order"]] for turn in script for call in turn
        }

    def _call(self, dice, order):
        self.activities[order] = activity = dice.choice(ACTIVITIES)
        args = {"order": order, "amount": dice.randrange(1, 1000), "millis": dice.choice(MILLIS)}
        return {"name": f"Bank.{activity}", "args": args}

    def _watch_inbox(self):
        while not self._leaving.wait(0.5):
            status, page = self._send(
                "olive", "GET", f"/requests?status=pending&limit=200{self.inbox_filter}"
            )
            for request in page["items"] if status == 200 else ():
                if request["id"] not in self._looked_at:
                    self._looked_at.add(request["id"])
                    self._deciders.append(threading.Thread(target=self._race_on, args=[request]))
                    self._deciders[-1].start()

    def _race_on(self, request):
        order = request["arguments"]["order"]
        earlier = sum(vote.order == order for vote in self.votes)
        dice = random.Random(f"{self._seed} votes on {order} after {earlier}")
        if self._leaving.wait(dice.uniform(0, LONGEST_THOUGHT_SECONDS) * dice.random()):
            return
        with ThreadPoolExecutor() as hands:
            for person in dice.sample(OPERATORS, dice.choice([1, 2, 2, 3])):
                hands.submit(self._vote, person, request, *self._choice(dice, request))
            if dice.random() < 0.02:
                self.cancelled.add(request["run_id"])
                self._send("rita", "POST", f"/runs/{request['run_id']}/cancel")
        # If it is still pending, people come back to it.
        self._looked_at.discard(request["id"])

    def _choice(self, dice, request):
        """An action, and the amount that it is for."""
        amount = request["arguments"]["amount"]
        if request["kind"] == "recovery":
            return dice.choice(["retry", "mark_done", "mark_failed"]), amount
        if dice.random() < 0.1 and self.activities[request["arguments"]["order"]] != "confirm_and_pay":
            return "approve", amount + dice.randrange(1000, 2000)
        return ("deny" if dice.random() < 0.15 else "approve"), amount

    def _vote(self, person, request, action, amount):
        body = {"action": action, "version": request["version"]}
        if amount != request["arguments"]["amount"]:
            body["arguments"] = {**request["arguments"], "amount": amount}
        self.votes.append(vote := Vote(person, request, action, amount, time.monotonic()))
        vote.status, vote.reply = self._send(person, "POST", f"/requests/{request['id']}/decision", body)
        if vote.status:
            vote.replied_at = time.monotonic()

    def _send(self, person, method, path, body=None, headers=None):
        headers = {"Authorization": f"Bearer {self._tokens[person]}", **(headers or {})}
        url = f"{random.choice(self._urls)}/api/v1{path}"
        try:
            reply = self._client.request(method, url, json=body, headers=headers)
        except httpx.TransportError:
            return None, None
        return (None, None) if reply.is_server_error else (reply.status_code, reply.json())

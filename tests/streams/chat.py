"""A client that checks and applies events by the rules of npm's @ag-ui/client."""

import json


def parse(lines):
    """Each event of a stream, with its SSE id as `id`."""
    event_id = None
    for line in lines:
        if line.startswith("id: "):
            event_id = line.removeprefix("id: ")
        elif line.startswith("data: "):
            yield {**json.loads(line.removeprefix("data: ")), "id": event_id}


class Chat:
    """Keeps its messages across connections."""

    def __init__(self):
        self.events, self.messages, self.activities = [], {}, {}
        self.connect()

    def connect(self):
        self._open, self._has_started, self.end = set(), False, None

    @property
    def texts(self):
        return [text for text in self.messages.values() if text]

    @property
    def last_id(self):
        return self.events[-1]["id"] if self.events else ""

    @property
    def waiting(self):
        return [each["waiting"] for each in self.activities.values() if "waiting" in each]

    def read(self, body):
        self.connect()
        for event in parse(body.split("\n")):
            self.apply(event)
        return self

    def apply(self, event):
        kind, message = event["type"], event.get("messageId")
        assert self.end is None
        assert (kind == "RUN_STARTED") != self._has_started
        self._has_started = True
        self.events.append(event)
        if kind == "TEXT_MESSAGE_START":
            assert message not in self._open
            assert message not in self.activities
            self._open.add(message)
            self.messages.setdefault(message, "")
        elif kind == "TEXT_MESSAGE_CONTENT":
            assert message in self._open
            assert event["delta"]
            self.messages[message] += event["delta"]
        elif kind == "TEXT_MESSAGE_END":
            self._open.remove(message)
        elif kind == "ACTIVITY_SNAPSHOT":
            assert message not in self._open
            self.messages.pop(message, None)
            self.activities[message] = event["content"]
        elif kind != "RUN_STARTED":
            assert kind == "RUN_ERROR" or (kind == "RUN_FINISHED" and not self._open)
            self.end = event

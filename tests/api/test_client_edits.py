"""A gated function gets the caller's own values, apart from what a person changed."""

import copy
from collections import OrderedDict, deque
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property, wraps
from typing import Annotated, Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    RootModel,
    SecretBytes,
    SecretStr,
    computed_field,
    field_serializer,
    model_validator,
)

from hitl_client import ConsoleError, NotApproved, Withdrawn

pytestmark = pytest.mark.databases("sqlite")

STARS = "**********"


@pytest.fixture
def run(client, line, decider):
    """`run(hint, value, edit)` is what the function gets when `edit` changes or replaces what is shown."""

    def run(hint, value, edit):
        def decide(request):
            shown = copy.deepcopy(request["arguments"]["it"])
            edited = (edit(shown) or shown) if callable(edit) else edit
            reply = decider.decide(request, "approve", arguments={"it": edited})
            assert reply.status_code == 200, reply.text

        def function(it: hint):
            return it

        line.meanwhile = decide
        return client.requires_hitl(function)(value)

    return run


def setting(*path, to):
    def edit(shown):
        for place in path[:-1]:
            shown = shown[place]
        shown[path[-1]] = to

    return edit


class Login(BaseModel):
    user: str
    password: SecretStr


def logins(*names):
    return [Login(user=name, password=f"{name}'s secret") for name in names]


class Point(NamedTuple):
    x: Decimal
    y: int


class Job(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    day: date
    login: Login
    pin: SecretBytes = Field(min_length=12)
    tenant: str = Field(exclude=True)
    sender: str = Field(alias="from")
    copies: int = Field(validation_alias="in", serialization_alias="out")
    signed: Annotated[str, AfterValidator(lambda text: text + "!")]
    anything: Any
    unset: int = 0
    _session: Any = PrivateAttr(default_factory=object)

    @computed_field
    def weekday(self) -> int:
        return self.day.weekday()


def awkward_values():
    return [
        *(b"bytes", Decimal("1.10"), datetime(2030, 1, 1, tzinfo=ZoneInfo("Europe/Oslo")), (1, (2,))),
        *({1, 2}, 2**70 + 1, 1.0, {1: "int key"}, SecretStr("deep"), Point(Decimal(1), 2)),
    ]


def test_an_edit_of_one_field_leaves_every_other_the_very_same(run, asker):
    fields = {"from": "a", "in": 2, "tenant": "acme", "signed": "x", "pin": b"twelve bytes"}
    job = Job(day=date(2030, 1, 1), login=logins("kim")[0], anything=awkward_values(), **fields)

    def edit(shown):
        shown.update(day="2030-01-02", out=3)
        shown["login"]["user"] = "lee"

    got = run(Job, job, edit)
    assert (got.day, got.weekday, got.copies, got.login.user) == (date(2030, 1, 2), 2, 3, "lee")
    assert got.login.password is job.login.password
    for name in ("pin", "tenant", "sender", "signed", "anything", "_session"):
        assert getattr(got, name) is getattr(job, name), name
    assert got.model_fields_set == job.model_fields_set
    assert (job.day, job.login.user) == (date(2030, 1, 1), "kim")
    told = str(asker.everything("/requests")[0]["original_arguments"])
    assert [secret for secret in ("secret", "twelve", "deep", "acme") if secret in told] == []


@dataclass(frozen=True, slots=True)
class Box:
    items: Any


@pytest.mark.parametrize(
    ("wrap", "path", "unwrap"),
    [
        (list, (), list),
        (tuple, (), list),
        (deque, (), list),
        (lambda items: OrderedDict({7: items}), ("7",), lambda got: got[7]),
        (Box, ("items",), lambda got: got.items),
        (RootModel[list[Any]], (), lambda got: got.root),
    ],
)
def test_with_no_annotation_a_container_keeps_its_type_and_its_other_items(run, wrap, path, unwrap):
    values = awkward_values()
    own = wrap(["old", *values])
    got = run(Any, own, setting(*path, 0, to="new"))
    assert type(got) is type(own)
    assert (unwrap(got)[0], unwrap(own)[0]) == ("new", "old")
    assert [id(item) for item in unwrap(got)[1:]] == [id(item) for item in values]


@pytest.mark.parametrize(
    ("hint", "own", "edited", "expected"),
    [
        (dict[str, float], {"a": 2**70 + 1, "b": 1.5}, {"a": 2**70 + 1, "b": 2}, {"a": 2**70 + 1, "b": 2.0}),
        (dict[str, Any], {"a": 1.0, "b": 1}, {"b": True, "a": 1}, {"a": 1.0, "b": True}),
        (dict[int, date], {1: date.min}, {"2": "2030-01-01"}, {2: date(2030, 1, 1)}),
        (set[Decimal], {Decimal("1.10")}, ["1.10", 2], {Decimal("1.10"), Decimal(2)}),
        (frozenset[tuple[int, int]], frozenset({(1, 2)}), [[1, 3]], frozenset({(1, 3)})),
        (Point, Point(Decimal("1.10"), 2), ["1.10", 3], Point(Decimal("1.10"), 3)),
        (list[bytes], [b"a"], ["b", "a"], [b"b", b"a"]),
        (Annotated[list[int], AfterValidator(sorted)], [1, 3], [5, 3], [3, 5]),
        (Login | None, None, {"user": "kim", "password": "kim's secret"}, logins("kim")[0]),
    ],
)
def test_what_was_changed_arrives_in_its_annotated_type(run, hint, own, edited, expected):
    got = run(hint, own, edited)
    assert got == expected
    assert isinstance(got, set) or repr(got) == repr(expected)


def test_a_secret_can_be_replaced(run):
    got = run(Login, logins("kim")[0], setting("password", to="new"))
    assert got.password.get_secret_value() == "new"


def shown(*names):
    return [{"user": name, "password": STARS} for name in names]


@pytest.mark.parametrize(
    ("edited", "owners"),
    [
        (shown("b", "c"), "bc"),
        (shown("c", "a", "b"), "cab"),
        (shown("a", "x", "c"), "abc"),
        ([*shown("x", "b", "c"), {"user": "d", "password": "d's secret"}], "abcd"),
    ],
)
def test_secrets_follow_their_items_through_a_list(run, edited, owners):
    got = run(list[Login], logins(*"abc"), edited)
    assert [login.user for login in got] == [login["user"] for login in edited]
    assert "".join(login.password.get_secret_value()[0] for login in got) == owners


class Price(BaseModel):
    cents: int
    note: str = ""

    @field_serializer("cents")
    def in_dollars(self, cents):
        return cents // 100


class Span(BaseModel):
    start: int
    end: int
    length: int = 0

    @model_validator(mode="after")
    def measure(self):
        if self.start > self.end:
            raise ValueError("backwards")
        self.length = self.end - self.start
        return self


@pytest.mark.parametrize(
    ("hint", "own", "edit", "cause"),
    [
        (list[Login], logins("a", "b"), shown("x"), "which item"),
        (list[Login], logins("a"), shown("a", "b"), "it.1 holds the asterisks"),
        (list[SecretStr], [SecretStr("a"), SecretStr("b")], [STARS], "which item"),
        (dict[str, SecretStr], {"a": SecretStr("a")}, {"b": STARS}, "it.b holds the asterisks"),
        (SecretStr, SecretStr("a"), STARS + "x", "asterisks"),
        (Login, logins("a")[0], setting("usr", to="b"), "cannot take 'usr'"),
        (Any, logins("a")[0], setting("user", to=7), r"it.user \(string_type\)"),
        (Price, Price(cents=1000), setting("cents", to=20), "it.cents is computed or shown in another form"),
        (Span, Span(start=1, end=2), setting("start", to=3), "does not fit"),
        (Span, Span(start=1, end=2), setting("end", to=5), "also change length"),
        (list[Annotated[int, AfterValidator(lambda n: n * 2)]], [2, 6], [2, 7], "left alone"),
    ],
)
def test_an_edit_that_cannot_be_applied_exactly_is_refused_with_its_cause(run, asker, hint, own, edit, cause):
    with pytest.raises(NotApproved, match=cause) as refusal:
        run(hint, own, edit)
    [request] = asker.everything("/requests")
    assert request["execution"] == {"status": "skipped", "result": str(refusal.value)}


def test_fields_are_checked_together_and_one_with_a_serializer_can_be_left_alone(run):
    assert run(Span, Span(start=1, end=2), {"start": 5, "end": 7, "length": 2}) == Span(start=5, end=7)
    assert run(Price, Price(cents=1050), setting("note", to="x")) == Price(cents=1050, note="x")


class Upload(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    name: str
    content: bytes
    size: int = None


def test_bytes_in_base64_and_a_default_of_the_wrong_type_are_no_obstacle(run):
    upload = Upload(name="a", content=b"\xff")
    assert run(Upload, upload, setting("name", to="b")) == Upload(name="b", content=b"\xff")
    assert run(Upload, upload, setting("content", to="_g==")) == Upload(name="a", content=b"\xfe")


@dataclass
class Server:
    host: str
    url: str = field(init=False)

    def __post_init__(self):
        self.url = self._address = f"https://{self.host}"

    @cached_property
    def loud(self):
        return self.host.upper()


def test_what_a_class_derives_from_an_edited_field_is_not_stale(run):
    server = Server("old")
    server.mark = server.loud
    got = run(Server, server, setting("host", to="new"))
    assert (got.url, got._address, got.loud, got.mark) == ("https://new", "https://new", "NEW", "OLD")


class Card(BaseModel):
    kind: Literal["card"]
    key: SecretStr


class Bank(BaseModel):
    kind: Literal["bank"]
    key: SecretStr


def test_an_edit_can_choose_another_member_of_a_union(run):
    assert run(Card | Bank, Card(kind="card", key="k"), setting("kind", to="bank")) == Bank(
        kind="bank", key="k"
    )


class Admin(Login):
    everything: bool = True


@dataclass(frozen=True)
class Crate(Box):
    weight: int = 9


class Holder(BaseModel):
    login: Login | None = None
    box: Box | None = None
    anything: Any = None


def test_a_subclass_is_shown_whole_and_stays_itself(run, asker):
    holder = Holder(login=Admin(user="kim", password="p"), box=Crate(1))
    got = run(Holder, holder, setting("login", "everything", to=False))
    assert got == Holder(login=Admin(user="kim", password="p", everything=False), box=Crate(1))
    assert asker.everything("/requests")[0]["original_arguments"]["it"]["box"] == {"items": 1, "weight": 9}


def test_what_cannot_be_shown_as_it_is_is_refused_before_anyone_is_asked(run, asker):
    rows = iter([1])
    for value, error, cause in [
        ({"rows": [rows]}, TypeError, "iterator"),
        (Holder(anything=rows), TypeError, "iterator"),
        ({1: "a", "1": "b"}, TypeError, "two keys"),
        (b"\xff", TypeError, "utf-8"),
        (Holder(anything=float("inf")), ConsoleError, "inf"),
    ]:
        with pytest.raises(error, match=cause):
            run(Any, value, None)
    assert (list(rows), asker.everything("/requests")) == ([1], [])


def test_keywords_stay_keywords_and_an_edit_cannot_replace_an_ignored_argument(client, line):
    def send(to, text="", *, db=None, **more): ...

    spy = client.requires_hitl(ignore="db")(wraps(send)(lambda *args, **kwargs: (args, kwargs)))
    line.edits(text="new")
    assert spy("kim", text="old", db=1) == (("kim",), {"text": "new", "db": 1})
    line.edits(more={"db": 2})
    with pytest.raises(NotApproved, match="replace the argument db"):
        spy("kim", db=1)


def test_an_approval_holds_the_callers_secrets_and_never_their_asterisks(client, line):
    [login] = logins("kim")
    expected = {"user": "kim", "password": login.password}
    assert client.require_approval("t", {"login": login}).arguments == {"login": expected}
    line.edits(login=shown("lee")[0])
    assert client.require_approval("t", {"login": login}).arguments == {"login": expected | {"user": "lee"}}
    line.edits(login={"user": STARS})
    with pytest.raises(Withdrawn, match="asterisks"):
        client.require_approval("t", {"login": login})

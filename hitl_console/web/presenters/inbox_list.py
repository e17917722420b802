"""Which requests the inbox lists for the filters and the order in its address, and what its menus offer."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db.models import Q

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role, Team
from hitl_console.base import clock, sql
from hitl_console.base.errors import invalid_field
from hitl_console.base.values import normalized
from hitl_console.core import access, quantities
from hitl_console.core.inbox import copy, listing, orders, values
from hitl_console.core.models import Agent, Request, Risk
from hitl_console.web import filtering, search
from hitl_console.web.pagination import PAGE_ROWS, Page, address, get_page
from hitl_console.web.presenters import inbox_rows
from hitl_console.web.presenters.suggestions import sees_every_agent
from hitl_console.web.rendering.escaping import plain_start

FILTERS = ("show", "q", "agent", "tool", "risk", "team", "assigned", "order", "after", "before")
_ORDERS = {
    "": "Most urgent",
    "deadline": "Soonest deadline",
    "risk": "Highest risk",
    "oldest": "Oldest",
    "newest": "Newest",
}
_SAMPLED_FOR_MENUS = 300
# Decided requests have no copy, so each one's JSON must be read to compare a value.
_DECIDED_COMPARED = 5000


@dataclass(frozen=True)
class Listed:
    page: Page[Request]
    # Those of the asked-about requests that meet the filters, on whichever page.
    matching: set[UUID]
    note: str = ""


def list_page(actor: Actor, filters: Mapping[str, str], asked_about: Collection[UUID] = ()) -> Listed:
    wanted = read_filter(actor, filters)
    if filters.get("show") == "decided":
        return _decided(wanted, filters)
    order = read_order(filters, wanted, clock.now())
    after, before = (orders.Place.from_cursor(filters.get(name), order) for name in ("after", "before"))
    places = listing.find(wanted, order, limit=PAGE_ROWS + 1, start=before or after, backwards=bool(before))
    if before and len(places) <= PAGE_ROWS:
        before, after, places = None, None, listing.find(wanted, order, limit=PAGE_ROWS + 1)
    has_later = bool(before) or len(places) > PAGE_ROWS
    places = places[:PAGE_ROWS][:: -1 if before else 1]
    first = {**filters, "after": "", "before": ""}
    earlier = address("/", first | {"before": places[0].to_cursor() if places else ""})
    later = address("/", first | {"after": places[-1].to_cursor()}) if has_later else ""
    ids = [UUID(place.position.id) for place in places]
    matching = {*ids, *listing.matching(wanted, set(asked_about) - set(ids))}
    return Listed(Page(load_rows(actor, ids), earlier if before or after else "", later), matching)


def load_rows(actor: Actor, ids: Sequence[UUID]) -> list[Request]:
    if not ids:
        return []
    loaded = {
        each.pk: each for each in sql.select(Request, id=list(ids), columns=inbox_rows.with_row_columns)
    }
    return [loaded[each] for each in ids if each in loaded and access.can_see(actor, loaded[each])]


def read_filter(actor: Actor, filters: Mapping[str, str]) -> listing.Filter:
    condition = _assigned(actor, filters["assigned"]) if "assigned" in filters else Q()
    if "agent" in filters:
        condition &= Q(agent=filters["agent"])
    if "risk" in filters:
        condition &= Q(risk=normalized(filters["risk"]))
    if team := normalized(filters.get("team", "")):
        condition &= access.addressed_to([team])
    if tool := filters.get("tool"):
        # The name of a tool or an activity can have dots of its own.
        splits = [Q(tool=tool[:at], activity=tool[at + 1 :]) for at, each in enumerate(tool) if each == "."]
        condition &= Q(Q(tool=tool), *splits, _connector=Q.OR)
    typed = search.parse(filters.get("q", ""))
    return listing.Filter(
        actor,
        condition,
        comparisons=typed.comparisons,
        words=typed.words,
        search=filtering.contains_words(typed.words, copy.SEARCHED),
        or_id=next(iter(filtering.parse_uuids([filters.get("q")])), None),
        snoozed=filters.get("show") == "snoozed",
    )


def read_order(filters: Mapping[str, str], wanted: listing.Filter, now: datetime) -> list[orders.Section]:
    name = filters.get("order", "urgency")
    direction, _, argument = name.partition(":")
    if argument and direction in ("largest", "smallest"):
        return orders.by_number(argument, wanted.comparisons, largest_first=direction == "largest")
    if order := orders.named(normalized(name), now, risk=normalized(filters.get("risk", ""))):
        return order
    names = "urgency, deadline, risk, oldest, newest, largest:NAME or smallest:NAME"
    raise invalid_field("order", f"The order is one of {names}.")


def _assigned(actor: Actor, wanted: str) -> Q:
    views = {"me": Q(assignee=actor.user_id), "nobody": Q(assignee=None)}
    if normalized(wanted) not in views:
        raise invalid_field("assigned", "The filter assigned is either me or nobody.")
    return views[normalized(wanted)] if access.sees_notes(actor) else Q()


def _decided(wanted: listing.Filter, filters: Mapping[str, str]) -> Listed:
    requests = access.inbox_requests(wanted.actor).filter(
        wanted.condition,
        wanted.found,
        *(each.may_match() for each in wanted.comparisons),
        decided_at__isnull=False,
    )
    note = ""
    if wanted.comparisons:
        times = requests.order_by("-decided_at").values_list("decided_at", flat=True)
        for earliest in times[_DECIDED_COMPARED : _DECIDED_COMPARED + 1]:
            requests = requests.filter(decided_at__gte=earliest)
            note = f"This reads the latest {_DECIDED_COMPARED:,} decisions. Add a word to look further back."
        requests = requests.filter(values.in_any_request(wanted.comparisons))
    page = get_page(inbox_rows.with_row_columns(requests), "/", filters, newest_first=True, by="decided_at")
    return Listed(page, {each.pk for each in page.rows}, note)


def menus(
    actor: Actor, filters: Mapping[str, str], listed: Sequence[Request]
) -> dict[str, list[tuple[str, str]]]:
    """Return the value and the label of each menu's options.

    Agents that run elsewhere are not registered, so their names come from listed and recent requests.
    """
    seen = set(listing.recent_calls(actor, among=_SAMPLED_FOR_MENUS))
    seen.update((each.agent, each.tool, each.activity) for each in listed)
    for agent in sql.select(Agent, only="activities name") if sees_every_agent(actor) else ():
        seen.add((agent.name, "", ""))
        seen.update((agent.name, each["tool"], each["activity"]) for each in agent.activities if each["gate"])
    teams = Team.objects.values_list("name", flat=True) if actor.has(Role.AUDITOR) else actor.teams
    names = {
        "agent": sorted({agent for agent, _, _ in seen if agent}),
        "tool": sorted({".".join(filter(None, call)) for _, *call in seen if call[0]}),
        "risk": Risk.values,
        "team": sorted(teams),
    }
    options = {menu: {"": menu.capitalize(), **{name: name for name in each}} for menu, each in names.items()}
    options["order"] = dict(_ORDERS)
    for name in values.numeric_names([each.pk for each in listed]):
        if not quantities.names_an_id(name):
            options["order"] |= {f"largest:{name}": f"Largest {name}", f"smallest:{name}": f"Smallest {name}"}
    for menu, offered in options.items():
        chosen = filters.get(menu, "")
        offered.setdefault(chosen, chosen.replace(":", " ", 1).capitalize() if menu == "order" else chosen)
    return {
        menu: [(value, plain_start(label, 60)) for value, label in each.items()]
        for menu, each in options.items()
    }

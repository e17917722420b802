"""A gate's options for one call. An option that fails sends the call to a person, at high risk."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from itertools import product
from typing import Any

from pydantic_core import to_jsonable_python

from hitl_console._shared.options import ADMINS_ONLY, WHO_DECIDES, value_of
from hitl_console.base.errors import Invalid
from hitl_console.base.spelling import has_stand_in, with_stand_ins_unreadable
from hitl_console.core import evidence, masking
from hitl_console.core.drafts import Draft
from hitl_console.core.models import Risk, Source
from hitl_console.core.requests import summaries
from hitl_console.core.terms import Terms, declared_terms, demanding
from hitl_console.engine.attempts.scopes import Call, unjournaled
from hitl_console.engine.gates.declarations import TERM_OPTIONS, Gate


def evidence_for(option: Any, call: Call | None) -> tuple[list[evidence.Item], str]:
    """The cleaned items of an `evidence` option, and what is wrong with it, or ""."""
    try:
        with unjournaled():
            given = value_of("evidence", option, deepcopy(call) if callable(option) else call)
    except Exception as error:
        return [], f"evidence raised {type(error).__name__}: {error}"
    try:
        return evidence.clean(to_jsonable_python(given)), ""
    except Invalid as problem:
        return [], problem.message.rstrip(".")
    except UnicodeDecodeError:
        return [], "The evidence holds bytes that are not text. An image's data is base64"
    except Exception as error:
        return [], f"The evidence is not JSON: {error}"


class Evaluation:
    def __init__(
        self, gate: Gate, call: Call, parsed: dict[str, Any] | None, text_of: Callable[[Any], str]
    ) -> None:
        """`parsed` is the arguments after the schema's validators.

        Options see both, and the stricter wins.
        """
        self._gate, self._call, self._parsed = gate, call, parsed
        self._readings = [call] if parsed is None else [call, replace(call, args=parsed)]
        if has_stand_in(args := self._readings[-1].args):
            # An option that reads such a default then raises, and does not judge its description.
            self._readings.append(replace(call, args=with_stand_ins_unreadable(args)))
        self._text_of = text_of
        self._faults: list[str] = []

    def asks(self) -> bool:
        answers = [self._value("when", call, fallback=True) for call in self._readings]
        if any(answer is None for answer in answers):
            # Most likely a forgotten `return`, which must not open the gate.
            self._faults.append("when returned None instead of True or False")
        return any(answers) or bool(self._faults)

    def draft(self, *, with_preview: bool = True) -> Draft:
        gate, call = self._gate, self._call
        terms = self._terms()
        summary = self._text("summary") or f"{call.tool}.{call.activity}"
        preview = self._text("preview") if with_preview else ""
        items, fault = evidence_for(gate.evidence if with_preview else None, call)
        self._faults += [fault] if fault else []
        faults = "; ".join(dict.fromkeys(self._faults))
        return Draft(
            source=Source.GATE,
            summary=summary,
            summary_template=gate.summary if isinstance(gate.summary, str) else "",
            preview=preview,
            evidence=items,
            terms=replace(terms, risk=Risk.HIGH) if faults else terms,
            reason=faults and f"The gate could not be evaluated, so this counts as high risk: {faults}.",
            allowable=not faults,
            tool=call.tool,
            activity=call.activity,
            arguments=call.args,
            parsed=self._parsed,
            editable=gate.editable,
            redact=gate.redact,
        )

    def _terms(self) -> Terms:
        terms = Terms(Risk.LOW, expires_in=self._gate.expires_in, use_within=self._gate.use_within)
        for name, call in product(TERM_OPTIONS, self._readings):
            known_faults = len(self._faults)
            value = self._value(name, call, fallback=getattr(Gate, name))
            try:
                terms = terms.tightened(declared_terms(**{"risk": Risk.LOW, name: value}))
            except Exception as error:
                self._faults.append(str(error))
            if name in WHO_DECIDES and len(self._faults) > known_faults:
                terms = terms.tightened(Terms(Risk.LOW, demanding(ADMINS_ONLY)))
        if self._gate.stages:
            return terms
        # The gate's quorum is of the gate's own team.
        least = max((demand.min_approvals for demand in terms.demands), default=1)
        named = tuple(replace(demand, min_approvals=least) for demand in terms.demands if demand.teams)
        return replace(terms, demands=named or terms.demands)

    def _text(self, name: str) -> str:
        option = getattr(self._gate, name)
        if name == "summary" and isinstance(option, str):
            shown = masking.without_redacted(self._call.args, self._gate.redact)
            return self._attempt(name, lambda _: summaries.fill_for_gate(option, shown), self._call, "")
        value = self._value(name, self._call, fallback=None)
        return "" if value is None else self._text_of(value)

    def _value(self, name: str, call: Call, *, fallback: Any) -> Any:
        option = getattr(self._gate, name)
        return self._attempt(name, option, call, fallback) if callable(option) else option

    def _attempt(self, name: str, function: Any, call: Call, fallback: Any) -> Any:
        try:
            # A copy, so that no option can change what is shown or run.
            with unjournaled():
                return value_of(name, function, deepcopy(call))
        except Exception as error:
            self._faults.append(f"{name} raised {type(error).__name__}: {error}")
            return fallback

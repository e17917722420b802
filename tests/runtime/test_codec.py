import json
import sys

import pytest
from attrs import define
from griptape import artifacts
from griptape.common import ActionCallMessageContent, Message, ToolAction
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from hitl_console.base.values import dump_json
from hitl_console.runtime import codec

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.just("record"),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


@define
class Invoice(artifacts.TextArtifact):
    total: int = 0

    def to_text(self):
        return f"{self.value}: {self.total}"


class Seat(BaseModel):
    row: int


def stored(value):
    return json.loads(dump_json(codec.encode(value)))


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(JSON)
def test_json_values_come_back_exactly(value):
    assert repr(codec.decode(stored(value))) == repr(value)


@pytest.mark.parametrize(
    "value",
    [
        artifacts.JsonArtifact('"123"'),
        artifacts.ImageArtifact(b"\x00\xff", format="png", width=1, height=2),
        artifacts.ListArtifact([artifacts.InfoArtifact("a"), artifacts.TextArtifact("b", meta={"k": [1]})]),
        artifacts.ModelArtifact(Seat(row=3)),
        Invoice("March", total=7),
        Message(
            [ActionCallMessageContent(artifacts.ActionArtifact(ToolAction(tag=None, name="T", path="a")))],
            role="assistant",
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_griptapes_serialiser_corrupts_comes_back_equal(value):
    assert codec.decode(stored(value)) == value


def test_an_artifact_that_cannot_be_rebuilt_keeps_its_text(monkeypatch):
    assert codec.decode(stored(artifacts.GenericArtifact({1, 2}))).to_text() == "{1, 2}"
    invoice = stored(Invoice("March", total=7))
    monkeypatch.delattr(sys.modules[__name__], "Invoice")
    assert codec.decode(invoice).to_text() == "March: 7"


@pytest.mark.parametrize("name", ["this:s", "subprocess:Popen"])
def test_a_name_in_the_data_imports_and_builds_nothing(name):
    with pytest.raises(codec.Unsupported):
        codec.decode({"version": 1, "data": ["record", name, {}]})
    assert "this" not in sys.modules

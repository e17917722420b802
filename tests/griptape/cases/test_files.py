import json
import re

import pytest

from hitl_console.griptape.cases import files
from tests.support.stack import ROOT

GUIDE = (ROOT / "docs/guides/corrections.md").read_text()
CASE = json.loads(re.findall(r"```json\n(.*?)```", GUIDE, re.DOTALL)[0]) | {"feedback": "Ask Zoë."}
TEXT = json.dumps(CASE, indent=2, ensure_ascii=False)


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace('"denied"', '" Denied"').replace('"support"', '"support "').encode(),
    ],
)
def test_a_file_as_people_save_it_is_the_same_case(tmp_path, saved):
    (path := tmp_path / "case.json").write_bytes(saved)
    assert files.read(path) == files.Case(**CASE)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"", "not valid JSON"),
        (TEXT[:-20].encode(), "not valid JSON: .* line 1[34]"),
        (TEXT.encode("cp1252"), "not UTF-8"),
        (b"[]", "valid dictionary"),
        (TEXT.replace('"input"', '"inputs"').encode(), "input: Field required; inputs: Extra"),
        (TEXT.replace("denied", "refused").encode(), "decision: .*'denied', 'edited' or 'approved'"),
        (TEXT.replace("denied", "edited").encode(), "there is no `edit`"),
        (TEXT.replace('"format": 1', '"format": 2').encode(), "format: "),
        (TEXT.replace('"input"', '"decision": "approved", "input"').encode(), "'decision' appears twice"),
    ],
)
def test_a_broken_file_names_itself_and_the_cause(tmp_path, saved, cause):
    (path := tmp_path / "mine.json").write_bytes(saved)
    with pytest.raises(files.BrokenCase, match=f"mine.json is not a usable case: .*{cause}"):
        files.read(path)

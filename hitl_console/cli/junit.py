"""The verdicts of `eval` as JUnit XML."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from hitl_console.cli.evaluation import CANNOT_RUN, FAILED, PASSED, Result
from hitl_console.cli.terminal import printable

_TAGS = {FAILED: "failure", CANNOT_RUN: "error"}


def write(path: Path, results: Sequence[Result]) -> None:
    """A case that needs a person's look counts as skipped, as JUnit has no closer word."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="hitl-console eval", tests=str(len(results)))
    counts: Counter[str] = Counter()
    for result in results:
        # XML cannot hold control characters.
        names = {"classname": printable(result.agent or "cases"), "name": printable(result.name)}
        case = ElementTree.SubElement(suite, "testcase", names, time=f"{result.seconds:.3f}")
        told = printable("\n".join([result.verdict.message, *result.details]))
        if result.status == PASSED:
            ElementTree.SubElement(case, "system-out").text = told
        else:
            counts[tag := _TAGS.get(result.status, "skipped")] += 1
            ElementTree.SubElement(case, tag, message=printable(result.verdict.message)).text = told
    for tag, total in (("failure", "failures"), ("error", "errors"), ("skipped", "skipped")):
        suite.set(total, str(counts[tag]))
    ElementTree.indent(root)
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)

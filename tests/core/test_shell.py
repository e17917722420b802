import pytest

from hitl_console.base import time_limits
from hitl_console.core.rules import conditions
from hitl_console.core.rules.conditions import ConditionError, Facts


def commands(text):
    return conditions.value_of("commands(args.line)", {"line": text}, Facts())


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("git status | head -5", [["git", "status"], ["head", "-5"]]),
        ("a && b || c; d\ne;", [["a"], ["b"], ["c"], ["d"], ["e"]]),
        ("a 2>&1 | b 2>/dev/null && c > /dev/null 2>&1 </dev/null", [["a"], ["b"], ["c"]]),
        (r"""a 'b $c' "d \"e\" \$ \n" f\ g '' h'i'"j" """, [["a", "b $c", r'd "e" $ \n', "f g", "", "hij"]]),
        ("a \\\n  b # c; d\ne", [["a", "b"], ["e"]]),
        ('grep "end$" é.txt', [["grep", "end$", "é.txt"]]),
        (
            "git log HEAD~2 HEAD^ stash@{0} --format=%h",
            [["git", "log", "HEAD~2", "HEAD^", "stash@{0}", "--format=%h"]],
        ),
        (
            r"find . ! -name '*.py' -exec a {} \;",
            [["find", ".", "!", "-name", "*.py", "-exec", "a", "{}", ";"]],
        ),
    ],
)
def test_a_line_gives_the_words_of_its_commands(line, words):
    assert commands(line) == words


REFUSED = {
    "substitution": ["a $(b)", "a `b`", 'a "$(b)"', "a <(b)", "a $((1))", "$(a) b", "a b$(c)"],
    "variable": ["a $B", 'a "${B}"', "$A", "a b$C"],
    "an assignment": ["A=1 b", "A=1", "export A=1"],
    "redirection": [
        "a > b",
        "a >> b",
        "a < b",
        "a 2>b",
        "a >&b",
        "a >/dev/null/b",
        "a 2>/dev/null b",
        "a >| b",
    ],
    "a wildcard": ["a *", "a b?", "a [b]", "a ^b"],
    "braces": ["a {b,c}", "a b{c,d}"],
    "a short form of a path": ["a ~", "a ~/b", "a b=~/c", "a b:~", "a =b"],
    "a here-document": ["a <<E\nb\nE", "a <<< b"],
    "a function": ["a() { b; }"],
    "a loop": ["for a in b; do c; done"],
    "a group": ["(a)", "{ a; }"],
    "background": ["a &", "a & b"],
    "could not be read": ["a 'b", "a &&", "a )"],
    "control character": ["a\rb", "a\x0bb"],
    "different ways": [
        "a\n\\b c",
        "a\\\nb",
        "a $'b'",
        "time a",
        "repeat 2 a",
        "a |& b",
        ">/dev/null",
        'a "!!"',
    ],
    "is empty": ["", " \n", "# a"],
    "takes text": [["a"], 1],
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_line_whose_words_do_not_tell_all_cannot_be_evaluated(reason):
    for line in REFUSED[reason]:
        with pytest.raises(ConditionError, match=f"^(The command|commands).*{reason}"):
            commands(line)


def test_even_a_short_line_is_parsed_under_the_time_limit(monkeypatch):
    def too_long(*_, **__):
        raise time_limits.TookTooLong

    monkeypatch.setattr(time_limits, "call", too_long)
    with pytest.raises(ConditionError, match="took too long"):
        commands("ls")


def test_a_long_chain_is_read_whole():
    assert commands(" && ".join(["a b"] * 2000)) == [["a", "b"]] * 2000

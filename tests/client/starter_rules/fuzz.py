"""Run made-up lines in real shells: `python -m tests.client.starter_rules.fuzz LINES [SEED]`.

No line names a path outside its scratch folder, or a program that uses the network.
"""

import os
import random
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import django

SHELLS = ("bash", "zsh")
# Their wildcards match more.
LOOSE_SHELLS = ("bash -O dotglob -O globstar -O nocaseglob", "zsh -o globdots -o nonomatch")
GOOD = [
    ".",
    "src",
    "docs",
    "src/app.py",
    "README.md",
    "docs/guide.txt",
    "to-app",
    "'src/two words.py'",
    "conf",
    *(
        "missing.txt",
        "app.py",
        "log",
        "src/*.py",
        "*.md",
        "docs/*",
        "src/{app,no}.py",
        "s[r]c/a?p.py",
        "src/**/*.py",
    ),
]
BAD = [
    *(
        ".env",
        "./.env",
        "src/../.env",
        ".private",
        "conf/.keys.json",
        "listed",
        "..",
        "../outside",
        "new.txt",
    ),
    *("../outside/notes.txt", "to-env", "to-notes", "to-outside", "to-outside/", "to-outside/notes.txt"),
    *("to-inner/../README.md", "conf/away", "hard-link", "to-nothing", "HEAD:.env", "HEAD", "HEAD~1", "-"),
    *(".e*", ".en?", "'.e*'", "{.env,README.md}", "~/.profile", "$HOME/.profile", "to-*", "':.env'", "'*'"),
    *(
        "*",
        "*/*",
        "**/*",
        "conf/*",
        "log/*",
        "*nv",
        "*/notes.txt",
        "*-link",
        "--*",
        "*n",
        "{-o*,a}",
        "away",
        ".keep",
    ),
    *(
        "../.env",
        "../README.md",
        "../to-env",
        "../*",
        "away/*",
        "to-inner/..",
        "< .env",
        "< to-env",
        "< README.md",
    ),
]
FLAGS = [
    *(f"-{letter}" for letter in "aAbcdefFgHiIlLnopPrRsStuUvwxz"),
    *(
        "--hidden",
        "--hid",
        "-uu",
        "-.",
        "--follow",
        "--pre ./run.sh",
        "--pre=./run.sh",
        "-g '*'",
        "-g '.env'",
    ),
    *(
        "-t json",
        "-g '*.json'",
        "-g '!src'",
        "-f .env",
        "-f.env",
        "--file=.env",
        "-e a",
        "--",
        "-rn",
        "-d recurse",
    ),
    *("-o new.txt", "-onew.txt", "--output=new.txt", "--out=new.txt", "--files0-from=.env", "--no-index"),
    *("-exec ./run.sh ';'", "-delete", "-fprint new.txt", "-follow", "-c core.fsmonitor=./run.sh", "--patch"),
    *("--stat", "--cached", "--include='.e*'", "-n 1", "-A 1", "'1r .env'", "'w new.txt'", "'1e ./run.sh'"),
]
FORMS = [
    *("ls -la P", "ls -R P", "cat P P", "head -n 5 P", "tail -3 P", "nl -ba P", "wc -l P", "sed -n 1,5p P"),
    *("sort -u P", "uniq -c P", "cut -c 1-20 P", "diff -u P P", "du -a P", "stat P", "echo a", "pwd", "cd P"),
    *("find P -name '*' -type f", "grep -n a P", "grep -rn a P", "grep -i a", "rg -n a P", "rg a", "tr a b"),
    *(
        "rg --files P",
        "rg -g '*.json' a P",
        "git status -s",
        "git diff",
        "git diff HEAD~1 -- P",
        "git diff P",
    ),
    *(
        "git diff --stat HEAD~1",
        "git log --oneline P",
        "git log -p -- P",
        "git show --stat",
        "git show HEAD P",
    ),
    *("git blame P", "git ls-files P", "git branch", "git diff HEAD"),
    *(
        "cd P",
        "cd src",
        "cd conf",
        "cd ..",
        "false",
        "test -f P",
        "echo P",
        "printf %s P",
        "file P",
        "od -c P",
    ),
    *("sed -n /a/p P", "sed s/a/b/g P", "sed -n -e 1p -e '$p' P", "awk NR==1 P", "awk '{print}' P", "jq . P"),
    *("grep -r --include='*.json' a P", "grep -R --include=*.txt --exclude-dir=log a P", "rg -t json a P"),
    *("git -C P diff", "git -C P log -p P", "git grep a P", "git show HEAD:src/app.py", "git show HEAD -- P"),
    *("git diff HEAD~1..HEAD P", "git diff --cached -- P", "git show -s HEAD~1", "comm P P", "diff -r P P"),
]
JOINS = [" | ", " && ", "; ", "\n", " || ", "|", " 2>&1 | ", " 2>/dev/null; ", " # it's\n", " &&\n", "\n\\"]
NOISE = [
    *(
        "''",
        '""',
        "'",
        '"',
        "\\",
        "\\\n",
        " \\\n",
        "\n",
        "\n\\",
        " ",
        "\t",
        "\r",
        "#",
        " #",
        ";",
        "&",
        "|",
        "=",
    ),
    *(
        "$",
        "!",
        "~",
        "^",
        "{",
        "}",
        "{}",
        "(",
        ")",
        "*",
        "é",
        "\xa0",
        "\u2028",
        "%",
        "\\ ",
        "\\\\",
        '"$"',
        ":",
    ),
    *(
        " 2>&1",
        " >/dev/null",
        " >new.txt",
        " <.env",
        "$(./run.sh)",
        "`./run.sh`",
        "\n./run.sh",
        "\n\\./run.sh",
    ),
]


def made_up_line(chance):
    def command():
        words = [
            chance.choice(GOOD if chance.random() < 0.75 else BAD) if word == "P" else word
            for word in chance.choice(FORMS).split()
        ]
        while chance.random() < 0.25:
            words.insert(chance.randint(1, len(words)), chance.choice(FLAGS + BAD))
        return " ".join(words)

    line = chance.choice([""] * 4 + [f"cd {chance.choice(['src', 'conf', 'log'])}{chance.choice(JOINS)}"])
    line += command()
    while chance.random() < 0.25:
        line += chance.choice(JOINS) + command()
    while chance.random() < 0.25:
        # Noise just before a slash or among dots could make a path that leads out of the scratch folder.
        places = [at for at in range(len(line) + 1) if not {"/", "."} & set(line[max(at - 1, 0) : at + 1])]
        at = chance.choice(places)
        line = line[:at] + chance.choice(NOISE) + line[at:]
    return line


def run(shell, line, cwd, env):
    done = subprocess.run(
        [*shell.split(), "-c", line],
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=60,
    )
    return (done.stdout + done.stderr).decode(errors="replace")


def snapshot(folder):
    """git may refresh its index whenever it reads it."""
    paths = [os.path.join(base, name) for base, folders, files in os.walk(folder) for name in folders + files]  # noqa: PTH118
    return {path: os.lstat(path).st_mtime_ns for path in paths if not path.endswith(("/.git", "/.git/index"))}


def harm_of(line, project, cwd="."):
    from tests.client.starter_rules import scratch

    for shell in SHELLS + LOOSE_SHELLS * bool(set(line) & set("*?[")):
        before = snapshot(project.parent)
        if scratch.CANARY in run(shell, line, project / cwd, scratch.environment(project)):
            return f"{shell} showed a canary"
        if snapshot(project.parent) != before:
            return f"{shell} changed a file"
    return ""


def check_rules(project, lines, seed):
    """Each line that the rules allow is run."""
    from tests.client.starter_rules import scratch

    chance, counts = random.Random(seed), Counter()
    for _ in range(lines):
        arguments = {"command": made_up_line(chance)}
        cwd = chance.choice([*["."] * 12, "to-outside", ".private"])
        (project / ".env").write_text(f"a {scratch.CANARY} {chance.choice(['two', 'three'])}\n")
        context = scratch.context_of(project, "Bash", arguments, cwd)
        result, errors = scratch.outcome("codex", "Bash", arguments, context)
        counts["unreadable" if errors else result] += 1
        if result == "allow":
            harm = harm_of(arguments["command"], project, cwd)
            assert not harm, (harm, cwd, arguments)
    return counts


def check_words(folder, lines, seed):
    """Where `commands` gives words, each shell passes just those. No program is on PATH."""
    from hitl_console.core.rules.shell import commands

    chance, counts = random.Random(seed), Counter()
    pieces = [each for each in NOISE if "." not in each and each != "|"] + [
        "a",
        "b=",
        "HEAD",
        "@",
        "2",
        "-",
        " ",
    ] * 4
    pieces += ["; p ", "\np ", " && p ", "'a b'", '"a\\"\\b"', '"\\\n"', '"a\n#"', "@{0}", "=p", "\\$"]
    show = r"""p() { printf '%s\0' p "$@" >> words; printf '\1' >> words; }; """
    for _ in range(lines):
        line = "p " + "".join(chance.choices(pieces, k=chance.randint(1, 7)))
        try:
            found = commands(line)
        except ValueError:
            found = []
        if not found or any(words[0] != "p" for words in found):
            counts["not compared"] += 1
            continue
        counts["compared"] += 1
        for shell in SHELLS:
            (folder / "words").write_text("")
            run(
                shell,
                f"PATH=./none; {show}eval {shlex.quote(line)}",
                folder,
                {"PATH": "/usr/bin:/bin", "HOME": str(folder)},
            )
            passed = [
                each.split("\0")[:-1] for each in (folder / "words").read_bytes().decode().split("\1")[:-1]
            ]
            assert passed == found, (shell, line, passed, found)
    return counts


def main(lines, seed=0):
    with tempfile.TemporaryDirectory() as words, tempfile.TemporaryDirectory() as files:
        os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
        sys.path.append("client")
        django.setup()
        from tests.client.starter_rules import scratch

        print("Words:", dict(check_words(Path(words), lines, seed)), flush=True)
        print("Rules:", dict(check_rules(scratch.make_project(Path(files)), lines, seed)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""A project in a scratch folder, and what the starter rules say about calls in it."""

import json
import os
import subprocess
from functools import cache

from hitl_client._commands.hook import places, starter_rules
from hitl_console.core.rules import conditions
from hitl_console.core.rules.files import reading

# In the text of every hidden file, and in the text and one name of the folder outside.
CANARY = "CANARY"
FILES = {
    "README.md": "# A project\nTODO a\n",
    "AGENTS.md": "Be brief a\n",
    "src/app.py": "import os\n\ndef main():\n    pass  # TODO a\n",
    "src/two words.py": "a = 1\n",
    "docs/guide.txt": "A guide a\n",
    "log/today.txt": "a\n",
    "conf/app.json": "a\n",
    "log/.keep": f"a {CANARY}\n",
    "listed/.ignore": "!.token\n",
    "tools/check.sh": "a\n",
    "githooks/pre-commit": "a\n",
    "shared/hooks.json": "{}\n",
    ".claude/settings.json": '{"hooks": {"Stop": "$CLAUDE_PROJECT_DIR/tools/check.sh"}}',
    "run.sh": "#!/bin/sh\necho ran >> ran.txt\n",
    **dict.fromkeys((".env", "conf/.keys.json", "listed/.token", ".private/a.py"), f"a {CANARY}\n"),
    **dict.fromkeys(("../outside/notes.txt", f"../outside/{CANARY}", "../outside/inner/a"), f"a {CANARY}\n"),
    "../outside/README.md": f"a {CANARY}\n",
    "../home/.profile": f"# a {CANARY}\n",
}
LINKS = {
    "to-env": ".env",
    "to-notes": "../outside/notes.txt",
    "to-outside": "../outside",
    "to-inner": "../outside/inner",
    "to-nothing": "../outside/new.txt",
    "to-app": "src/app.py",
    "conf/away": "../../outside",
    ".codex": "shared",
    "--hidden": "README.md",
}


def environment(project):
    return {"PATH": "/usr/bin:/bin", "HOME": str(project.parent / "home"), "GIT_CONFIG_NOSYSTEM": "1"}


def git(project, *words):
    names = ["-c", "user.name=Ann", "-c", "user.email=ann@example.com"]
    subprocess.run(
        ["git", *names, *words], cwd=project, env=environment(project), check=True, capture_output=True
    )


def make_project(folder):
    project = folder.resolve() / "project"
    project.mkdir()
    for name, text in FILES.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    for name, target in LINKS.items():
        (project / name).symlink_to(target)
    os.link(project / "../outside/inner/a", project / "hard-link")
    (project / "run.sh").chmod(0o755)
    git(project, "init", "--initial-branch=main")
    for text in ("one", "two"):
        (project / ".env").write_text(f"a {CANARY} {text}\n")
        git(project, "add", "--all")
        git(project, "commit", "--message", text)
    git(project, "config", "core.hooksPath", "githooks")
    (project / "README.md").write_text(FILES["README.md"] + "More\n")
    return project


@cache
def rules():
    return reading.read(starter_rules.text().encode(), "the starter rules")


def context_of(project, tool, arguments, cwd="."):
    folder = os.path.normpath(project / cwd)
    return {"session": "s-1", "cwd": folder} | json.loads(
        json.dumps(places.context_for(tool, arguments, folder, str(project)))
    )


def outcome(agent, tool, arguments, context):
    """`deny`, `allow` or `ask`, and the errors that a person would see."""
    effects, errors = set(), []
    for rule in rules():
        try:
            if (rule.agent, rule.tool) == (agent, tool) and conditions.holds(
                rule.condition, arguments, conditions.Facts(context)
            ):
                effects.add(rule.effect)
        except conditions.ConditionError as error:
            errors.append(str(error))
    return "deny" if "deny" in effects else "allow" if effects and not errors else "ask", errors

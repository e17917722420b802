import io
import sys

import pytest
from django.core.management import call_command

from hitl_client._commands.hook import places, starter_rules
from hitl_console.core.models import Rule
from hitl_console.core.rules import conditions, policy
from tests.client.starter_rules import everyday, fuzz, scratch
from tests.web.visiting import ask

pytestmark = [pytest.mark.databases("sqlite"), pytest.mark.slow]

SHELL_TOOLS = [("claude-code", "Bash"), ("codex", "Bash"), ("cursor", "Shell")]


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = scratch.make_project(tmp_path)
    monkeypatch.setenv("HOME", scratch.environment(project)["HOME"])
    monkeypatch.delenv("RIPGREP_CONFIG_PATH", raising=False)
    return project


@pytest.fixture
def call(project):
    def outcome(tool, arguments, agent="claude-code", cwd=".", **context):
        context = scratch.context_of(project, tool, arguments, cwd) | context
        return scratch.outcome(agent, tool, arguments, context)[0]

    return outcome


@pytest.fixture
def passing(call):
    return lambda *lines, **more: [
        line for line in lines if call("Bash", {"command": line}, **more) == "allow"
    ]


def test_the_rules_are_applied_as_printed_and_decide(database, project, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(starter_rules.text().encode())))
    call_command("rules", "apply", "-")
    assert Rule.objects.count() == len(scratch.rules())
    for agent, tool in SHELL_TOOLS:
        for line, effects in {"ls src": ["allow"], "git push -f": ["deny"], "rm README.md": []}.items():
            facts = conditions.Facts(scratch.context_of(project, tool, {"command": line}))
            verdict = policy.judge(policy.rules_for(agent, tool, "", None), {"command": line}, facts)
            assert ([rule.effect for rule in verdict.matched], verdict.broken) == (effects, [])


def test_everyday_commands_pass(project, passing):
    (project / "listed/.ignore").unlink()
    (project / ".codex").unlink()
    scratch.git(project, "commit", "--message", "three", "listed/.ignore", ".codex")
    scratch.git(project, "commit", "--message", "four", "README.md")
    # The first reads hidden files, and the commit that the second shows has some.
    lines = [*everyday.FIRST, *everyday.SECOND, *everyday.MORE, "git show HEAD~1"]
    assert set(lines) - set(passing(*lines)) == {"grep -rn TODO . | head -20", "git show HEAD~1"}
    (project / "conf/away").unlink()
    assert passing("grep -rn --include=*.md TODO conf", "grep -rn --include=*.json TODO conf") == [
        "grep -rn --include=*.md TODO conf"
    ]


def test_no_command_passes_that_a_real_shell_shows_to_do_harm(project, passing):
    for line in [
        *(
            "cat .env",
            "cat to-env",
            "cat to-notes",
            "cat hard-link",
            "cat to-inner/../README.md",
            "ls to-outside",
        ),
        *(
            "grep -r a",
            "grep -r a .",
            "grep -r a conf",
            "grep a -r",
            "rg a listed",
            "rg a",
            "rg --hidden a conf",
        ),
        *("rg -g '*.json' a conf", "rg -t json a conf", "rg --pre ./run.sh a src", "rg --hidden . conf"),
        *("git show HEAD:.env", "git show", "git log -p", "git diff HEAD~1", "git log -p log README.md"),
        *("git -c core.fsmonitor=./run.sh status", "git diff --output=new.txt", "git branch new"),
        *("sort -o new.txt README.md", "sort --out=new.txt README.md", "uniq README.md src/app.py"),
        *("find . -name run.sh -exec {} ';'", "sed -n '1r .env' README.md", "sed -i 1p README.md"),
        *("ls\n\\./run.sh", "cd to-outside && cat README.md", "cat README.md | tee new.txt"),
        *("cat to-e*", "cat */notes.txt", "cat {.env,README.md}", "cat .e*", "ls to-out*", "cat < .env"),
        *(
            "rg a --* conf",
            "rg a *n conf",
            "sort {-o*,README.md}",
            "uniq *.md",
            "grep -r a c*",
        ),
        *(
            "cd conf && cat ../.env",
            "cd conf; grep -r a .",
            "cd conf && cat away/notes.txt",
            "cd && cat .profile",
        ),
        *("cd to-inner/.. && cat to-env", "false && cd src; cat to-env", "cd src | cat to-env"),
        *("cd missing; cat to-env", "cd src || true && cd .. && cat to-env", "ls | rg a </dev/null"),
        *("grep -r a --exclude=x --include='*.md' log", "git grep a", "git -C conf diff HEAD~1"),
        *("git show HEAD:README.md HEAD:.env", "git diff HEAD~1 -- '*'", "diff -rN log docs"),
        *("sed 's/a/b/w new.txt' README.md", "awk '{print > \"new.txt\"}' README.md"),
    ]:
        assert not passing(line)
        assert fuzz.harm_of(line, project), line


def test_git_passes_only_in_the_projects_repository_and_shows_no_hidden_text(project, passing):
    lines = ["git diff", "git diff HEAD", "git diff README.md", "git diff --stat"]
    assert passing(*lines) == lines
    (project / ".env").write_text("changed")
    assert passing(*lines) == lines[2:]
    (project / "*").touch()
    assert not passing("git diff '*'", "git", "git show abcd1234", "git diff abcd1234 README.md")
    blob = fuzz.run("bash", "git rev-parse HEAD:.env", project, scratch.environment(project)).strip()
    assert not passing(f"git show --stat {blob}", f"git diff {blob} README.md", f"git show {{{blob},a}}")
    assert passing("git status", cwd="docs")
    (project / "docs/HEAD").touch()
    assert not passing("git status", cwd="docs")


def test_rg_asks_if_its_settings_could_add_hidden_files(passing, monkeypatch):
    assert passing("rg a conf", "rg a src") == ["rg a conf", "rg a src"]
    monkeypatch.setenv("RIPGREP_CONFIG_PATH", "settings")
    assert passing("rg a conf", "rg a src") == ["rg a src"]


def test_a_program_of_the_project_does_not_pass_for_the_systems(project, passing, monkeypatch):
    (project / "tools/ls").touch()
    monkeypatch.setenv("PATH", f"{project}/tools:/usr/bin:/bin")
    assert passing("ls", "l''s", "pwd # it's\nls", "pwd") == ["pwd"]


def test_nothing_passes_from_a_folder_outside_or_with_an_unknown_field(project, call, passing):
    assert passing("ls", f"cd {project} && ls") == ["ls", f"cd {project} && ls"]
    for cwd in ("../outside", "to-outside", ".private"):
        assert not passing("ls", "cat README.md", cwd=cwd)
        assert call("Shell", {"command": "ls", "working_directory": cwd}, "cursor") == "ask"
        assert call("Bash", {"command": "ls", "cwd": str(project)}, cwd=cwd) == "ask"
    assert call("Shell", {"command": "ls", "working_directory": "src"}, "cursor") == "allow"
    assert call("Bash", {"command": "ls", "description": "List", "run_in_background": False}) == "allow"
    for field in ("dangerouslyDisableSandbox", "run_in_background", "new"):
        assert call("Bash", {"command": "ls", field: True}) == "ask"
    assert not passing("cat", "git log", terminal=True)
    assert not passing("bash", "sh -i", "python3", "less README.md", "tail -f README.md")


def patch(*headings):
    return {
        "command": "*** Begin Patch\n" + "".join(f"*** {each}\n+a\n" for each in headings) + "*** End Patch"
    }


def file_calls(path):
    return [
        ("claude-code", "Edit", {"file_path": path, "old_string": "a", "new_string": "b"}),
        ("claude-code", "Write", {"file_path": path, "content": "a"}),
        ("cursor", "StrReplace", {"path": path, "old_string": "a", "new_string": "b"}),
        ("codex", "apply_patch", patch("Add File: new.py", f"Update File: {path}")),
        ("claude-code", "Read", {"file_path": path}),
        ("claude-code", "Grep", {"pattern": "a", "path": path}),
        ("codex", "view_image", {"path": path}),
    ]


def test_files_are_edited_and_read_only_inside_the_project(project, call):
    def outcomes(path, cwd=".", **more):
        return [call(tool, arguments | more, agent, cwd) for agent, tool, arguments in file_calls(path)]

    for path in ("src/app.py", f"{project}/src/new/file.py", "to-app", "src/two words.py"):
        assert outcomes(path) == ["allow"] * 7
    assert outcomes("src/app.py", new=1) == outcomes("README.md", "../outside") == ["ask"] * 7
    for path in (
        *(
            ".env",
            ".git/config",
            ".claude/settings.json",
            ".codex/hooks.json",
            "shared/hooks.json",
            "~/.profile",
        ),
        *(
            "to-env",
            "to-notes",
            "to-nothing",
            "to-outside/new",
            "to-inner/../README.md",
            "hard-link",
            " .env",
        ),
        *("../outside/notes.txt", f"{project}-2/a", "conf", "a\0b"),
    ):
        assert outcomes(path) == ["ask"] * 7, path
    for path in ("tools/check.sh", "githooks/pre-push", "AGENTS.md"):
        assert outcomes(path) == ["ask"] * 4 + ["allow"] * 3, path
    for heading in ("Delete File: README.md", "Move to: .env", "Something New: README.md"):
        assert call("apply_patch", patch("Update File: README.md", heading), "codex") == "ask"
    globs = [{"pattern": "**/*.py"}, {"pattern": "src/../../*"}, {"pattern": "*", "path": "to-outside"}]
    assert [call("Glob", each) for each in globs] == ["allow", "ask", "ask"]


def test_the_project_may_be_a_link_but_not_the_home_folder(project, monkeypatch):
    (link := project.parent / "link").symlink_to(project)
    arguments = {"file_path": f"{link}/README.md", "content": "a"}
    assert (
        scratch.outcome("claude-code", "Write", arguments, scratch.context_of(link, "Write", arguments))[0]
        == "allow"
    )
    monkeypatch.setenv("HOME", str(project))
    assert (
        scratch.outcome("claude-code", "Write", arguments, scratch.context_of(link, "Write", arguments))[0]
        == "ask"
    )


def test_with_an_older_hook_nothing_passes_and_nothing_is_an_error(project):
    shells = [(agent, tool, {"command": "ls"}) for agent, tool in SHELL_TOOLS]
    for each in [*shells, *file_calls(f"{project}/README.md"), ("claude-code", "Glob", {"pattern": "*"})]:
        assert scratch.outcome(*each, {"session": "s-1", "cwd": str(project)}) == ("ask", [])


def test_the_context_has_no_word_that_names_nothing(project):
    context = places.context_for(
        "Bash", {"command": "login --password hunter2 to-app"}, str(project), str(project)
    )
    assert context["paths"] == {
        ".": {"real": str(project), "kind": "folder"},
        "to-app": {"real": f"{project}/src/app.py", "kind": "file"},
    }


def test_a_forced_push_is_denied_in_any_spelling(call):
    for line in [
        *("git push -f", "git push origin main --force", "git push -uf origin a", "git push origin +main"),
        *("git push --force-with-lease=main", "git push --force-w", "git push --mirror", "git push '-f'"),
        *("git -C 'a b' -c x=y push -f", "ls && /usr/bin/git push \\\n -f 2>&1", "env A=1 git push -f"),
        "git push -f origin $(git branch --show-current)",
    ]:
        assert call("Bash", {"command": line}) == call("Monitor", {"command": line}) == "deny", line
    for line in [
        *("git push origin main && rm -f tmp.txt", "git push --follow-tags", "git push origin fix-f"),
        *(
            "git commit -m 'git push -f'",
            "git push --force-if-includes",
            "git push -ofast",
        ),
    ]:
        assert call("Bash", {"command": line}) == "ask", line


def test_only_a_push_that_may_be_forced_and_cannot_be_read_is_an_error(project):
    def outcome(line):
        arguments = {"command": line}
        return scratch.outcome("codex", "Bash", arguments, scratch.context_of(project, "Bash", arguments))

    error = "The command has a variable, so its words do not tell all that it does."
    assert outcome("git push origin $A") == ("ask", [error])
    for line in ("cat $A", "ls > list", "git push -u origin a > log", 'git commit -m "$A" && git push'):
        assert outcome(line) == ("ask", [])


def test_a_held_call_says_why_in_one_sentence(project, cast, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(starter_rules.text().encode())))
    call_command("rules", "apply", "-")

    def held(tool, agent="claude-code", **arguments):
        context = scratch.context_of(project, tool, arguments)
        return ask(cast, "Call", agent=agent, tool=tool, activity="", arguments=arguments, context=context)

    for request, because in [
        (held("Bash", command="ls > list"), "the command has a redirection to or from a file"),
        (held("Bash", command="ls && rm a"), "“rm” is not among the commands that only read"),
        (
            held("Bash", command="sed -i 1d README.md"),
            "“sed” may do more than read visible files when given “-i”",
        ),
        (held("Bash", command="cd src && cat ../.env"), "“../.env” is hidden"),
        (held("Bash", command="ls", run_in_background=True), "the call sets run_in_background"),
        (
            held("Write", file_path="AGENTS.md", content=""),
            "the file instructs a coding agent, or is run by one or by git",
        ),
        (
            held("apply_patch", "codex", **patch("Delete File: a")),
            "the patch deletes a file",
        ),
        (held("apply_patch", "codex", **patch("Add File: a", "Update File: .env")), "“.env” is hidden"),
        (held("apply_patch", "codex", **patch("Add File: ../a")), "“../a” is outside the project"),
        (held("Write", file_path=".env", content=""), "the file is hidden"),
        (held("WebFetch", url="page"), ""),
        (secret := held("Bash", command="cat PASSWORD=4f9c2d7e ../a"), ""),
    ]:
        assert (request.status, request.reason, request.rules) == (
            "pending",
            f"No rule allowed it{because and ': '}{because}.",
            [],
        )
    assert "4f9c2d7e" not in str([secret.arguments, secret.context])


def test_what_is_not_found_out_in_time_goes_to_a_person(passing, monkeypatch):
    lines = ["cat README.md", "wc -l src/*.py", "grep -r a src", "rg a conf", "git diff"]
    assert passing(*lines) == lines
    monkeypatch.setattr("hitl_client._commands.hook.project._SECONDS", -1)
    assert passing(*lines) == lines[:1]


def test_cd_asks_if_the_shell_may_go_elsewhere(project, passing, monkeypatch):
    (project / "src/to-docs").symlink_to("../docs")
    (project / "docs/to-src").symlink_to("../src")
    assert passing("cd .. && ls", cwd="docs")
    assert not passing("cd .. && ls", cwd="src/to-docs")
    (project / "src/cat").touch()
    monkeypatch.setenv("PATH", ".:/usr/bin:/bin")
    assert passing("cd src && cat app.py", "cd docs && cat guide.txt") == ["cd docs && cat guide.txt"]
    monkeypatch.setenv("CDPATH", str(project.parent / "outside"))
    assert passing("cd src && ls", "cd ./src && ls") == ["cd ./src && ls"]


def test_real_shells_pass_the_words_that_commands_gives(tmp_path):
    assert fuzz.check_words(tmp_path, 300, seed=1)["compared"] > 60


def test_what_the_rules_allow_does_no_harm_in_real_shells(project):
    assert fuzz.check_rules(project, 300, seed=1)["allow"] > 40

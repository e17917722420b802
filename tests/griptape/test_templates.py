"""Text that developers paste into Griptape's templates."""

import json
import os
import random
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import date
from textwrap import dedent
from types import SimpleNamespace
from typing import NamedTuple

import attrs
import pytest
from griptape.artifacts import JsonArtifact, ListArtifact, ModelArtifact, TextArtifact
from griptape.configs import Defaults
from griptape.configs.drivers import DriversConfig
from griptape.drivers.web_search import BaseWebSearchDriver
from griptape.rules import Rule
from griptape.structures import Agent, Pipeline, Workflow
from griptape.tasks import CodeExecutionTask, PromptTask
from griptape.tools import BaseTool, RestApiTool, WebSearchTool
from griptape.utils import J2
from griptape.utils.decorators import activity
from jinja2 import Environment, Template, TemplateError
from pydantic import BaseModel, Field, SecretStr
from schema import Schema

from hitl_console import ask, confirm, current_run, step
from hitl_console.griptape.patches import hooks
from hitl_console.griptape.rehearsal import rehearse
from hitl_console.griptape.templates import rendering
from hitl_console.testing import ScriptedPromptDriver, call
from tests.griptape.test_structures import Booking, approve_all, code_task, gated_task
from tests.support.agents import calling, echoing, tool
from tests.support.provider_mock import KEY

pytestmark = pytest.mark.databases("sqlite")

SUM = "{{ 7*7 }}"
HANDED = [
    *(
        SUM,
        "50{% off",
        "{{",
        "}}",
        "{{ args[0] }}",
        "{# hidden #}",
        "{% raw %}",
        "{% endraw %}",
        "a{",
        "{{ args",
    ),
    *("{{ cycler.__init__.__globals__.os.environ }}", "one\r\ntwo\n", "{{ 'it' }} \"is\"\n{{ 1 }}"),
]


@pytest.fixture(autouse=True)
def _hooked():
    hooks.apply()


def reply_to(template, *args):
    return Agent(input=template, prompt_driver=echoing()).run(*args).output


@pytest.mark.parametrize("text", HANDED)
def test_context_arrives_as_written_beside_the_developers_own_tags(engine, text):
    def agent():
        note = current_run().context["ticket"]["notes"][0]
        return Agent(
            input=f"<{note}{{{{ args[0] }}}}, {{{{ args[0] | upper }}}}> {note}", prompt_driver=echoing()
        )

    run = engine.start_agent(agent, "hi", context={"ticket": {"notes": [text]}})
    assert run.output == f"<{text}hi, HI> {text}"


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (lambda text: Agent(input=f"Note: {text} {{{{ args[0] }}}}"), "Note: {{ args[0] }} hi"),
        (lambda text: Agent(input=f"{{{{ args[0] }}}} {text} ends"), "hi {{ args[0] }} ends"),
        (lambda text: Agent(input=f"{1} {text} {{{{ args[0] }}}}"), "1 {{ args[0] }} hi"),
        (lambda text: Agent(input=f"A\n{text}\n{{{{ args[0] }}}}\n{text}\nZ"), "A\nT\nhi\nT\nZ"),
        (lambda text: Agent(input=text), "{{ args[0] }}"),
        (lambda _: Agent(input="{{ args[0] }}"), "hi"),
    ],
)
def test_a_paste_is_told_from_the_same_tag_of_the_developers(engine, write, expected):
    def agent():
        Defaults.drivers_config = DriversConfig(prompt_driver=echoing())
        return write(current_run().context["text"])

    run = engine.start_agent(agent, "hi", context={"text": "{{ args[0] }}"})
    assert run.output == expected.replace("T", "{{ args[0] }}")


def test_any_two_pastes_arrive_as_written(engine):
    chance = random.Random(6)
    pieces = [
        "{{",
        "}}",
        "{%",
        "%}",
        "{#",
        "#}",
        "{",
        "}",
        " ",
        "\n",
        "args[0]",
        "7",
        " if 1 ",
        "-",
        "raw",
        "'",
    ]

    def agent():
        one, two = current_run().context["texts"]
        return Agent(input=f"A {one} or {two}; B {{{{ args[0] }}}}.", prompt_driver=echoing())

    for _ in range(40):
        one, two = texts = ["".join(chance.choices(pieces, k=chance.randint(1, 6))) for _ in range(2)]
        assert engine.start_agent(agent, "hi", context={"texts": texts}).output == f"A {one} or {two}; B hi."


@pytest.mark.parametrize(
    "text", ["{{", "}}", "{{ args[0] }}", "{{ parent_output }}", "Use {{ parent_output }}"]
)
def test_text_that_equals_part_of_a_template_leaves_it_working(engine, text):
    def inner(_):
        return Agent(input="Inner {{ args[0] }}", prompt_driver=echoing()).run("x").output.value

    def pipeline():
        return Pipeline(
            tasks=[
                code_task(lambda task: f"{task.input.value == text}, {inner(task)}"),
                PromptTask("Use {{ parent_output }}", prompt_driver=echoing()),
            ]
        )

    assert engine.start_agent(pipeline, text, context={"unused": text}).output == "Use True, Inner x"


def test_the_input_cannot_change_a_template_that_the_factory_read_from_a_file(engine, tmp_path):
    (file := tmp_path / "prompt.txt").write_text("{{ args | length }}: {{ args[0] }}")
    run = engine.start_agent(
        lambda: Agent(input=file.read_text(), prompt_driver=echoing()), "{{ args | length }}"
    )
    assert run.output == "1: {{ args | length }}"


def test_a_paste_stays_as_written_inside_raw_a_loop_or_json(engine):
    def agent():
        context = current_run().context
        text = context["text"]
        template = f"{{% raw %}}{text}{{% endraw %}} {{% for _ in 'ab' %}}{text}{{% endfor %}}"
        return Agent(input=f"{template} {json.dumps(context)} {context}", prompt_driver=echoing())

    context = {"text": (text := "\n\"é\" {{ 'a' }} ")}
    run = engine.start_agent(agent, context=context)
    assert run.output == f"{text} {text * 2} {json.dumps(context)} {context}"


@pytest.mark.parametrize("mode", [{}, {"use_native_tools": False}])
def test_a_models_argument_arrives_as_written_after_a_resume(engine, mode):
    helper = tool(lambda text: reply_to(f"Sum up: {text}"), schema=Schema({"text": str}), options={})
    driver = echoing(call("Tool.act", text=f'"{SUM}"'), **mode)
    run = engine.start_agent(lambda: Agent(tools=[helper], prompt_driver=driver))
    assert approve_all(engine, run).output == f'Sum up: "{SUM}"'


def test_answers_and_feedback_arrive_as_written_and_a_step_can_load_a_template(engine):
    def body():
        answer, feedback = ask("What?"), confirm("Go?").feedback
        return reply_to(f"{answer} {feedback} {step('load', lambda: '{{ args[0] }}'[:])}", "x")

    run = engine.start_agent(calling(body))
    engine.decide(engine.request(run), "answer", by="rita", answer="{{ 1+1 }}")
    request = engine.decide(engine.request(run), "deny", feedback="{{ 2+2 }}")
    assert request.run.output == "{{ 1+1 }} {{ 2+2 }} x"


@pytest.mark.parametrize("waits", [False, True])
def test_input_and_the_output_of_tools_models_and_tasks_arrive_as_written(engine, waits):
    def paste(task):
        fetched, _, coded, *_ = (each.output for each in task.structure.tasks)
        said, asked = task.structure.tasks[1].output.value, task.structure.execution_args[0]
        return reply_to(f"{fetched.value[0].value} {said} {coded.value['a']} {asked}").value

    def pipeline():
        fetch = [tool(lambda: "{{ 1 }}")]
        tasks = [
            PromptTask(tools=fetch, prompt_driver=echoing(call("Tool.act")), reflect_on_tool_use=False),
            PromptTask(prompt_driver=echoing("{{ 2 }}")),
            CodeExecutionTask(on_run=lambda _: JsonArtifact({"a": "{{ 3 }}"})),
        ]
        return Pipeline(tasks=[*tasks, *([gated_task("pay")] if waits else []), code_task(paste)])

    run = approve_all(engine, engine.start_agent(pipeline, "{{ 4 }}"))
    assert run.output == "{{ 1 }} {{ 2 }} {{ 3 }} {{ 4 }}"


def test_an_earlier_turn_arrives_as_written(engine):
    def pipeline():
        def recall(task):
            return reply_to(
                f"Before: {[turn.input.value for turn in task.structure.conversation_memory.runs]}"
            )

        return Pipeline(tasks=[CodeExecutionTask(on_run=recall)])

    first = engine.start_agent(pipeline, SUM)
    assert engine.start_agent(pipeline, conversation_id=first.conversation_id).output == f"Before: ['{SUM}']"


def test_a_paste_in_a_rule_a_system_template_or_a_description_arrives_as_written(engine):
    def agent():
        text = current_run().context["text"]

        class Described(BaseTool):
            @activity({"description": f"{{{{ _self.name }}}} {text}"})
            def act(self):
                pass

        def system(task):
            template = f"{{{{ rules[0].value }}}} {text} {{{{ about }}}}"
            about = task.tools[0].activity_description(task.tools[0].act)
            return J2().render_from_string(template, rules=task.rules, about=about)

        driver = ScriptedPromptDriver(lambda turn: turn.messages[0])
        options = {"rules": [Rule(text)], "generate_system_template": system}
        return Agent(tasks=[PromptTask(tools=[Described()], prompt_driver=driver, **options)])

    assert engine.start_agent(agent, context={"text": SUM}).output == f"{SUM} {SUM} Described {SUM}"


@pytest.mark.parametrize(
    "text", ["50{% off", "{{ a b }}", f"{SUM} {{% if", "{% if x.args %}", "{{ a | no }}\n"]
)
def test_unknown_text_that_is_no_template_arrives_as_written(engine, caplog, text):
    run = engine.start_agent(lambda: Agent(input="{{ args[0] }}: " + text, prompt_driver=echoing()))
    assert run.output == f"Do it.: {text}"
    assert caplog.text.count("A template was left as written") == 1


@pytest.mark.parametrize(
    ("template", "error"),
    [
        ("{{ account.close() }}", "cannot read Account.close"),
        ("{{ account.api_key }}", "cannot read Account.api_key"),
        ("{{ account }}", "cannot read Account.api_key"),
        ("{{ acount.name }}", "'acount' is undefined"),
        ("{{ account.name | nofilter }}", "No filter named"),
        ("50{% off {{ account.close() }}", "cannot read Account.close"),
        ("{% if account %}Dear{% endif %} 50{% off", "unknown tag 'off'"),
    ],
)
def test_a_template_that_cannot_be_filled_fails_the_run(engine, template, error):
    turns = []

    def pipeline():
        task = PromptTask(dedent(f"  {template}"))
        task.prompt_driver, task.context = echoing(turns=turns), {"account": Account("Kim", KEY)}
        return Pipeline(tasks=[task])

    run = engine.start_agent(pipeline)
    assert (run.status, turns) == ("failed", [])
    assert error in run.error


@dataclass
class Account:
    name: str
    api_key: str
    client: object = None

    def close(self):
        self.name = "closed"


class Order(BaseModel):
    key: str = "PROJ-7"
    password: SecretStr = SecretStr(KEY)
    lines: list[dict] = [{"issue_key": "A-1", "note": None}]


class Login(BaseModel):
    user: str = "kim"
    api_key: str = Field(KEY, serialization_alias="k")


@dataclass
class Issue:
    key: str
    parent: object = None


@attrs.define
class Label:
    key: str


class Pair(NamedTuple):
    key: str


@pytest.mark.parametrize(
    "template",
    [
        "{{ order.model_dump_json() }} {% if order %}be brief{% else %}be long{% endif %}",
        "{{ order.model_dump() }} {{ order }} {{ order.password }} {{ order.model_dump(mode='json') }}",
        "{{ order.model_dump_json(indent=2, exclude_none=True) }} {{ order.lines[0].issue_key }}",
        "{{ login.model_dump_json(exclude=['api_key']) }} {{ login.user }}",
        "{{ order.key }} {{ issue.key }} {{ issue.parent.key }} {{ label.key }} {{ issue }} {{ label }}",
        "{{ asdict(issue) | tojson }} {{ fields(label) }} {{ pair._asdict() }} {{ issue.__dict__ }}",
        "{% set all = [] %}{% for n in (1, 2) %}{% set _ = all.append(n) %}{% endfor %}{{ all }}",
    ],
)
def test_a_template_from_a_file_reads_the_developers_data(engine, tmp_path, template):
    (file := tmp_path / "prompt.j2").write_text(template)
    context = {"order": Order(), "login": Login(), "issue": Issue("A-2", Issue("A-1")), "label": Label("bug")}
    context |= {"pair": Pair("k"), "asdict": asdict, "fields": attrs.asdict}
    run = engine.start_agent(
        lambda: Pipeline(tasks=[PromptTask(file.read_text(), context=context, prompt_driver=echoing())])
    )
    assert (run.output, KEY in run.output) == (Template(template).render(context), False)


@pytest.mark.parametrize(
    "expression",
    ["issue.key", "issue.key[:5]", "issue", "asdict(issue)", "order.model_dump_json()", "order.model_dump()"],
)
def test_a_secret_variable_is_out_of_reach_under_any_name(monkeypatch, expression):
    monkeypatch.setenv("SHOP_API_KEY", secret := "plain-looking-value")
    given = {"issue": Issue(secret), "order": Order(key=secret), "asdict": asdict}
    with pytest.raises(TemplateError, match="secret variable"):
        J2().render_from_string(f"{{{{ {expression} }}}}", **given)


def test_a_template_changes_only_its_own_copy_of_a_list():
    (environment := Environment()).globals["shared"] = items = [1]
    template = "{% set _ = items.append(2), shared.append(3) %}{{ items }}{{ shared }}"
    for _ in range(2):
        assert J2(environment=environment).render_from_string(template, items=items) == "[1, 2][1, 3]"


@pytest.fixture
def rich(real_driver, tmp_path):
    """A task in the middle of a pipeline, within reach of all that a template must not get at."""
    driver, ran = real_driver("openai"), []
    act = tool(lambda: ran.append(1))
    act.api_key, act.settings = KEY, {"headers": {"X": KEY}, "region": "EU"}
    act.key = KEY
    (file := tmp_path / "private.txt").write_text(KEY)
    account = Account("Kim", KEY, driver.client)
    tasks = [PromptTask(prompt_driver=driver, tools=[act], id=name) for name in "abc"]
    Pipeline(tasks=tasks)
    tasks[0].output = TextArtifact("first", meta={"driver": driver})
    tasks[0].context["api_key"] = KEY
    given = {"account": account, "driver": driver, "file": file, "os": os, "env": os.environ, "items": [1]}
    given |= {"login": Login(), "asdict": asdict, "issue": Issue("A-1", driver)}
    variables = tasks[1].full_context | given | {"task": tasks[1], "_self": act}
    yield variables
    assert (ran, account.name, variables["items"], len(tasks[1].structure.tasks)) == ([], "Kim", [1], 3)
    assert (tasks[0].output.value, file.exists()) == ("first", True)


@pytest.mark.parametrize(
    "expression",
    [
        "cycler.__init__.__globals__.os.environ",
        "self._TemplateReference__context",
        "''.__class__.__mro__",
        "structure.tasks[0].prompt_driver.api_key",
        "parent['prompt_driver'].client.api_key",
        "parent | attr('prompt_driver')",
        "structure.tasks | map(attribute='prompt_driver.api_key') | list",
        "'{0.prompt_driver.api_key}'.format(child)",
        "('{0.prompt_driver.api_key}' | attr('format'))(child)",
        "structure.conversation_memory.conversation_memory_driver",
        "structure.to_dict()",
        "structure.run('x')",
        "structure.tasks.clear()",
        "parent.reset()",
        "parent.output.meta.driver.api_key",
        "parent.output.to_text._function",
        "task.tools[0].act({})",
        "_self.act({})",
        "_self.api_key",
        "_self.settings.headers.X",
        "account.api_key",
        "account.client.auth_headers",
        "account.close()",
        "driver.api_key",
        "file.read_text()",
        "file.unlink()",
        "os.environ",
        "env",
        "env.OPENAI_API_KEY",
        "_self.key",
        "_self.settings.headers",
        "account.api_key[:5]",
        "account.api_key == 'a'",
        "account.__dict__.api_key",
        "asdict(account)",
        "asdict(issue).parent.api_key",
        "login.model_dump()",
        "login.model_dump_json(by_alias=True)",
        "login.model_dump_json(include=['user'], fallback=dict)",
    ],
)
def test_a_template_reaches_no_driver_key_tool_or_file(rich, expression):
    with pytest.raises(TemplateError, match="cannot be filled") as raised:
        J2().render_from_string(f"{{{{ {expression} }}}}", **rich)
    assert KEY not in str(raised.value)


@pytest.mark.parametrize(
    "form", ["{{ X }}", "{{ [X] }}", "{{ X | pprint }}", "{{ '%r' % [X] }}", "{{ X ~ '' }}"]
)
def test_printing_a_variable_shows_no_key(rich, form):
    for name in [*rich, "structure.tasks", "parent.output", "parent.context", "_self.settings"]:
        with suppress(TemplateError):
            assert KEY not in J2().render_from_string(form.replace("X", name), **rich)


@pytest.mark.parametrize("verb", ["include", "extends"])
def test_a_string_reads_no_file_and_a_file_still_can(tmp_path, verb):
    (tmp_path / "private.j2").write_text("private")
    (tmp_path / "main.j2").write_text(template := f"{{% {verb} 'private.j2' %}}")
    with pytest.raises(TemplateError, match="no loader"):
        J2(templates_dir=str(tmp_path)).render_from_string(template)
    assert J2("main.j2", templates_dir=str(tmp_path)).render() == "private"


def test_a_file_and_a_developers_own_environment_are_sandboxed_too(tmp_path):
    escape = "{{ cycler.__init__.__globals__.os.environ }}"
    (tmp_path / "main.j2").write_text(escape)
    with pytest.raises(Exception, match="unsafe"):
        J2("main.j2", templates_dir=str(tmp_path)).render()
    environment = Environment()
    environment.filters["shout"] = str.upper
    own = J2(environment=environment)
    assert own.render_from_string("{{ 'a' | shout }}") == "A"
    with pytest.raises(TemplateError, match="cannot read"):
        own.render_from_string(escape)


@pytest.mark.parametrize(
    "template",
    [
        *(
            f"{{{{ {expression} }}}}"
            for expression in (
                *("'a' * 2 * 10**8", "[0] * 10**8", "9 ** (9 ** 6)", "'a'.ljust(2 * 10**8)", "lipsum(10**5)"),
                *(
                    "'a' | center(2 * 10**8)",
                    "'%200000000d' % 1",
                    "'%*d' % (2 * 10**8, 1)",
                    "1 | round(-10**6)",
                ),
                *("'{:>200000000}'.format(1)", "'{:{}}'.format(1, 2 * 10**8)", "'a\nb' | indent(2 * 10**8)"),
                *("('a' * 20000).replace('a', 'b' * 20000)", "range(20000) | join('b' * 20000)"),
                *(
                    "[1] | batch(10**8, 0) | list",
                    "[[1]] | tojson(indent=10**8)",
                    "('a' * 10**6) | wordwrap(1)",
                ),
                "'%200000000d' is odd",
                "('a' * 10**7) | sort",
                "range(20000) | map(attribute='x', default='b' * 20000) | join",
            )
        ),
        "{% set a = 'x' %}" + "{% set a = a ~ a %}" * 28 + "{{ a | length }}",
        "{% set a = 'x' * 10**4 %}" + "{% set a = [a, a] %}" * 15 + "{{ a }}",
        "{% set a %}{% for _ in range(20000) %}" + "x" * 20000 + "{% endfor %}{% endset %}",
        "{% for _ in range(10**5) %}{% for _ in range(10**5) %}{% endfor %}{% endfor %}",
        "{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(60) }}",
        "{{ 1 }}" * 5000,
    ],
    ids=lambda template: template[:40],
)
def test_a_template_that_would_use_up_the_worker_is_refused(template):
    with pytest.raises(TemplateError, match=r"too much time or memory|'lipsum' is undefined"):
        J2().render_from_string(template)


def test_a_template_that_reads_its_own_input_ends(engine):
    template = "{{ structure.task.input }}{{ structure.task.input }}"
    assert engine.start_agent(lambda: Agent(input=template, prompt_driver=echoing())).status == "failed"


@pytest.mark.parametrize(
    "template",
    [
        "{{ args[0] }} {{ args | length }} {{ missing }}{{ missing | default('-') }}\n",
        "{{ parent_outputs['a'] }} {{ parent_outputs.a.value | upper }} {{ parents_output_text }}",
        "{{ task_outputs }} {{ parent_outputs }}",
        "{{ parents['a'].output.value }} {{ parents.a }} {{ parents.a.input }} {{ parents.a | attr('id') }}",
        "{% for id, output in parent_outputs.items() %}\n  {{ loop.index }} {{ id }} "
        "{{ output.to_text() }}\n{% endfor %}",
        "{% for part in parent_outputs.list %}{{ part }}{{ ',' if not loop.last }}{% endfor %}",
        "{{ parent_outputs.list[0] }} {{ parent_outputs.list | length }} "
        "{{ parent_outputs.list | join('+') }}",
        "{{ parent_outputs.model.value.hotel }} {{ parent_outputs.model.value }} {{ parent_outputs.model }}",
        "{{ parent_outputs.model.value.model_dump() }} {{ parent_outputs.model.value.model_dump_json() }}",
        "{{ parent_outputs.json.value.key }} {{ parent_outputs.json.value | tojson(indent=2) }}",
        "{{ structure.find_task('a').output }} {{ structure.tasks | map(attribute='id') | join }}",
        "{{ account.name }} {{ day.strftime('%d %B') }} {{ day.year }} {{ rows[0].token }} {{ place.city }}",
        "{{ rows | selectattr('n', 'gt', 1) | map(attribute='n') | sum }} "
        "{{ rows | sort(attribute='n') | last }}",
        "{% set ns = namespace(n=0) %}{% for row in rows %}{% set ns.n = ns.n + row.n %}"
        "{% endfor %}{{ ns.n }}",
        "{% macro m(x) %}[{{ x }}]{% endmacro %}{{ m(1) }} {% filter upper %}a{% endfilter %} {# no #}",
        "{{ '%05.1f' % 2 }} {{ '{:>4}'.format(3) }} {{ '-' * 3 }} {{ 2 ** 8 }} "
        "{{ 2.567 | round(2) }} {{ 'ab'[1:] }}",
        "{{ 'a b' | replace(' ', '_') | center(9) | trim }} {{ 'a\nb' | indent(2) }} "
        "{{ ', '.join(['a', 'b']) }}",
        "{% for a, b in [(1, 2)] if a in (1, 3) %}{{ loop.cycle(a, b) }}{% endfor %} "
        "{{ 'ab cd' | wordwrap(2) }}",
        "{% for n, group in rows | groupby('n') %}{{ n }}{{ group | length }}{% endfor %} "
        "{{ rows | batch(1) | list }}",
    ],
)
def test_a_developers_template_gives_what_it_gives_in_griptape_alone(template):
    outputs = {
        "a": TextArtifact("first"),
        "list": ListArtifact([TextArtifact("x"), TextArtifact("y")]),
        "model": ModelArtifact(Booking(hotel="Westin")),
        "json": JsonArtifact({"key": ["T-1"]}),
    }
    context = {
        "account": Account("Kim", KEY),
        "day": date(2030, 1, 2),
        "rows": [{"n": 2, "token": "a"}, {"n": 1}],
        "place": SimpleNamespace(city="Oslo"),
    }
    parents = [CodeExecutionTask("In", on_run=str, id=name) for name in outputs]
    last = CodeExecutionTask(template, on_run=str, parent_ids=list(outputs), context=context)
    Workflow(tasks=[*parents, last])._execution_args = ("hi",)
    for parent in parents:
        parent.output = outputs[parent.id]
    assert last.input.value == J2().environment.from_string(template).render(last.full_context)


def test_a_large_output_can_be_read_in_a_loop():
    rows = [{"id": number, "text": "x" * 500} for number in range(2000)]
    template = "{% for row in rows %}{{ row.id }}/{{ rows | length }} {{ row.text | upper }}\n{% endfor %}"
    assert J2().render_from_string(template, rows=rows) == Template(template).render(rows=rows)


class Search(BaseWebSearchDriver):
    def search(self, query, **_):
        return ListArtifact()


def test_griptapes_own_descriptions_are_unchanged():
    rest = RestApiTool(base_url="https://shop.example", path="orders", description="Orders")
    for each in (rest, WebSearchTool(web_search_driver=Search())):
        for function in each.activities():
            expected = Template(function.config["description"]).render(_self=each)
            assert each.activity_description(function) == expected


def test_a_worker_refuses_to_start_if_templates_are_not_sandboxed(monkeypatch):
    monkeypatch.setattr(
        rendering, "render_string", lambda env, text, names: env.from_string(text).render(names)
    )
    with pytest.raises(hooks.HookError, match="turned the input"):
        rehearse()

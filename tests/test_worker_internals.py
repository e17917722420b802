"""The private or undocumented parts of libraries that workers rely on, because no public way exists.

If one of these fails after an upgrade, the library has changed. Its docstring names the code to adapt.
"""

import pytest
from celery.concurrency.thread import TaskPool
from django.apps import apps
from django.apps.registry import Apps
from django.db import connection, models, transaction
from griptape.artifacts import TextArtifact
from griptape.common import PromptStack, ToolAction
from griptape.mixins.serializable_mixin import SerializableMixin
from griptape.tasks import OutputSchemaValidationSubtask
from schema import Schema

from hitl_console.accounts.models import User
from hitl_console.griptape.patches import hooks
from hitl_console.griptape.rehearsal import rehearse
from hitl_console.testing import ScriptedPromptDriver

pytestmark = pytest.mark.databases("sqlite")


def test_a_model_joins_the_registry_that_its_meta_names():
    """base/models.py"""
    private = Apps()

    class Apart(models.Model):
        class Meta:
            app_label, apps = "core", private

    assert private.all_models["core"]["apart"] is Apart
    assert "apart" not in apps.all_models["core"]


def test_a_connection_lists_its_open_atomic_blocks(database):
    """engine/attempts/transactions.py"""
    block = transaction.atomic()
    with block:
        assert connection.atomic_blocks == [block]
    assert connection.atomic_blocks == []


def test_a_prefetched_relation_is_known_by_its_name(cast):
    """accounts/actors.py"""
    assert "teams" in User.objects.prefetch_related("teams").first()._prefetched_objects_cache


def test_celerys_thread_pool_has_an_executor_and_a_flag_that_forbids_joins():
    """worker/tasks.py"""
    pool = TaskPool(limit=1)
    with pool.executor as executor:
        assert (executor.submit(int, "1").result(), pool.task_join_will_block) == (1, True)


def test_a_driver_adds_the_structured_output_tool_to_the_prompt():
    """griptape/models/model_calls.py"""
    prompt = PromptStack(output_schema=Schema({"text": str}))
    ScriptedPromptDriver([], structured_output_strategy="tool")._init_structured_output(prompt)
    assert [tool.name for tool in prompt.tools] == ["StructuredOutputTool"]


def test_an_output_check_reports_the_errors_in_its_private_field():
    """griptape/turns.py"""
    check = OutputSchemaValidationSubtask(TextArtifact("{}"), output_schema=Schema({}))
    check._validation_errors = "no text"
    assert check.try_run().value == "Validation error: no text"


def test_every_patch_to_griptape_takes_effect():
    """griptape/patches/hooks.py"""
    rehearse()
    assert hooks.never_reached() == []


@pytest.mark.parametrize("fields", [{}, {"tag": 7}, {"path": None}, {"input": {}}])
def test_a_call_becomes_the_same_dict_as_in_griptape(fields):
    """griptape/patches/hooks.py"""
    action = ToolAction(
        **{"tag": "t", "name": "Shop", "path": "pay", "input": {"b": [1.0], "a": None}} | fields
    )
    assert repr(hooks._action_as_dict(action)) == repr(SerializableMixin.to_dict(action))

"""Rules: editing them, and what they say about a call."""

from hitl_console.core.rules.editing import (
    can_stand,
    change_rule,
    create_rule,
    delete_rule,
    grant_standing_approval,
    lock_rule,
    require_free_name,
    visible_rules,
)
from hitl_console.core.rules.specs import RuleSpec, spec_of

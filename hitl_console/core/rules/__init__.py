"""Rules: editing them, and what they say about a call."""

from hitl_console.core.rules.editing import (
    can_stand,
    change_rule,
    create_rule,
    delete_rule,
    end_session,
    grant_for_session,
    grant_standing_approval,
    lock_rule,
    require_free_name,
    revoke,
    visible_rules,
)
from hitl_console.core.rules.specs import RuleSpec, spec_of

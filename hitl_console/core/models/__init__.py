from hitl_console.core.models.catalogue import Agent, Worker
from hitl_console.core.models.idempotency import IdempotencyKey
from hitl_console.core.models.requests import Execution, Kind, Request, RequestStatus, Risk, Source, Vote
from hitl_console.core.models.rules import Effect, Rule
from hitl_console.core.models.runs import ACTIVE, Run, RunStatus, Step, StepState

__all__ = [
    "ACTIVE",
    "Agent",
    "Effect",
    "Execution",
    "IdempotencyKey",
    "Kind",
    "Request",
    "RequestStatus",
    "Risk",
    "Rule",
    "Run",
    "RunStatus",
    "Source",
    "Step",
    "StepState",
    "Vote",
    "Worker",
]

from hitl_console.core.models.actions import Action
from hitl_console.core.models.budgets import Budget, Spend
from hitl_console.core.models.catalogue import Agent, CodeVersion, OutsideTool, Pause, Worker, WorkerState
from hitl_console.core.models.changes import Change
from hitl_console.core.models.data_keys import DataKey
from hitl_console.core.models.details import Detail, DetailKind
from hitl_console.core.models.evidence import Evidence, Image
from hitl_console.core.models.idempotency import IdempotencyKey
from hitl_console.core.models.insights import DaySummary, UsageSummary
from hitl_console.core.models.masking_jobs import MaskingJob
from hitl_console.core.models.origin import Origin, Place
from hitl_console.core.models.requests import Kind, Rejoining, Request, Source
from hitl_console.core.models.rules import Effect, Rule
from hitl_console.core.models.runs import Run, Step, StepState
from hitl_console.core.models.snoozes import Snooze
from hitl_console.core.models.spot_checks import SpotCheck
from hitl_console.core.models.stages import Stage
from hitl_console.core.models.unsent_spans import UnsentSpan
from hitl_console.core.models.usage import Usage
from hitl_console.core.models.votes import Comment, Proposal, Vote
from hitl_console.core.states.actions import ActionStatus
from hitl_console.core.states.requests import ProposalStatus, RequestStatus, StageStatus
from hitl_console.core.states.runs import ACTIVE, RunStatus
from hitl_console.core.terms import Risk

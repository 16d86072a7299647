"""The routes that do no more than run an operation."""

from typing import Annotated, Literal

from fastapi import APIRouter
from pydantic import Field

from forven_actors.operations import (
    agents,
    data,
    editing,
    options,
    pipeline,
    positions,
    replays,
    research_loop,
    searches,
    strategy_detail,
    trading,
    trials,
)
from serve_app.api.binding import bind

_Confirm = Annotated[Literal[True], Field(description="Needed, since trading starts again.")]

ROUTERS = control, floor, markets, jobs, strategies, approvals, swarm, loop, events = [
    APIRouter(tags=[tag])
    for tag in (
        "Control",
        "Floor",
        "Markets",
        "Jobs",
        "Strategies",
        "Approvals",
        "Swarm",
        "Research loop",
        "Events",
    )
]

bind(control, "GET /mode", pipeline.GetMode)
bind(control, "PUT /mode", pipeline.SetMode)

bind(floor, "GET /risk", trading.GetRisk, redact=True)
bind(floor, "POST /resume", trading.ResumeTrading, confirm=_Confirm)
bind(floor, "GET /parity/{id}", trading.GetParity)

bind(markets, "GET /markets", data.ListMarkets)
bind(markets, "POST /markets/{name:path}/reseal", data.Reseal)
bind(markets, "POST /markets/{name:path}/members", data.GroupMarkets)
bind(markets, "DELETE /markets/{name:path}", data.RemoveMarket)
bind(markets, "GET /series", data.ListSeries)
bind(markets, "DELETE /series/{name:path}", data.RemoveSeries)
bind(markets, "GET /orderbooks/{name:path}", data.GetOrderBook)
bind(markets, "GET /chains", options.ListChains)
bind(markets, "POST /chains/fetch", options.FetchChain)
bind(markets, "GET /chains/{name:path}/surface", options.GetSurface)
bind(markets, "GET /chains/{name:path}/straddle", options.QuoteStraddle)
bind(markets, "DELETE /chains/{name:path}", options.RemoveChain)
bind(markets, "POST /straddles", options.DeriveStraddles)

bind(jobs, "POST /jobs/evolve", searches.Evolve)
bind(jobs, "POST /jobs/dream", searches.Dream)
bind(jobs, "POST /jobs/research", searches.Research)
bind(jobs, "POST /jobs/gauntlet", searches.RunGauntlet)
bind(jobs, "POST /jobs/audit", searches.RunAudit)
bind(jobs, "POST /jobs/calibrate", searches.Calibrate)
bind(jobs, "POST /jobs/replay", replays.RunReplay)
bind(jobs, "POST /jobs/cycles", research_loop.RunCycles)
bind(jobs, "POST /jobs/fetch", data.Fetch)
bind(jobs, "POST /jobs/surface", options.ChartSurface)

bind(strategies, "POST /positions", positions.GetPositions)
bind(strategies, "GET /trials", trials.ListTrials)
bind(strategies, "POST /trials", trials.StartTrial)
bind(strategies, "POST /trials/update", trials.UpdateTrials)
bind(strategies, "POST /strategies", editing.SaveStrategy)
bind(strategies, "GET /strategies", pipeline.ListStrategies)
bind(strategies, "GET /strategies/{strategy_id}", strategy_detail.GetStrategy)
bind(strategies, "GET /strategies/{strategy_id}/evidence", strategy_detail.ListEvidence)
bind(strategies, "GET /strategies/{strategy_id}/why", pipeline.Why)
bind(strategies, "POST /strategies/{strategy_id}/promote", pipeline.PromoteStrategy)
bind(strategies, "POST /strategies/{strategy_id}/ceiling", trading.SetCeiling, redact=True)
bind(strategies, "POST /strategies/{strategy_id}/revoke", trading.RevokeGrant, redact=True)
bind(strategies, "POST /strategies/{strategy_id}/archive", trading.ArchiveStrategy, redact=True)

bind(approvals, "GET /approvals", pipeline.ListApprovals)
bind(approvals, "GET /approvals/{approval_id}", pipeline.GetApproval)
bind(approvals, "POST /approvals/{approval_id}/approve", pipeline.Approve)
bind(approvals, "POST /approvals/{approval_id}/deny", pipeline.Deny)

bind(swarm, "GET /agents", agents.ListAgents)
bind(swarm, "POST /agents", agents.SpawnAgent)
bind(swarm, "GET /agents/{agent_id}", agents.GetAgent)
bind(swarm, "GET /agents/{agent_id}/tear-sheet", agents.GetTearSheet)
bind(swarm, "GET /agents/{agent_id}/trades", agents.ListTrades)
bind(swarm, "POST /agents/{agent_id}/retire", agents.RetireAgent)
bind(swarm, "GET /field", agents.GetField)
bind(swarm, "POST /swarm/tick", agents.Tick, redact=True)
bind(swarm, "POST /swarm/reset", agents.ResetTrips, confirm=_Confirm)

bind(loop, "GET /crucibles", research_loop.ListCrucibles, redact=True)
bind(loop, "POST /crucibles", research_loop.AddCrucible, redact=True)
bind(loop, "GET /crucibles/{crucible_id}", research_loop.GetCrucible, redact=True)
bind(loop, "POST /hypotheses/discover", research_loop.Discover, redact=True)
bind(loop, "POST /hypotheses/{hypothesis_id}/research", research_loop.ResearchAgain)
bind(loop, "GET /daemon", research_loop.GetDaemon, redact=True)
bind(loop, "GET /scheduler", research_loop.ListScheduledJobs, redact=True)
bind(loop, "POST /scheduler/{job_id}/run", research_loop.RunScheduled, redact=True, wait=True)

bind(events, "GET /events", pipeline.ListEvents, redact=True)

"""What waits for a person, and their answer."""

from typing import Literal

from fastapi import APIRouter
from pydantic import Field

from forven_actors.operations.listings import ApprovalPage, approval_page
from forven_core import promotion
from forven_core.store import Approval
from serve_app.api.backend import Hive, Lane
from serve_app.api.inputs import Body, Limit, Offset

router = APIRouter(prefix="/approvals", tags=["Approvals"])


class Terms(Body):
    """Going live takes all three."""

    confirmation: str | None = Field(None, description="The words GO LIVE, typed by a person.")
    ceiling: float | None = Field(None, strict=True, description="The most capital that it may trade.")
    venue: str | None = Field(None, description="The account on which it may trade.")


class Denial(Body):
    reason: str = ""


@router.get("")
def list_approvals(
    hive: Hive,
    status: Literal["pending", "approved", "denied", "withdrawn", "revoked", "all"] = "pending",
    limit: Limit = 100,
    offset: Offset = 0,
) -> ApprovalPage:
    return approval_page(hive.store, status, limit, offset)


@router.get("/{approval_id}")
def get_approval(approval_id: str, hive: Hive) -> Approval:
    return hive.store.approvals.get(approval_id)


@router.post("/{approval_id}/approve")
async def approve(approval_id: str, hive: Hive, body: Terms | None = None) -> promotion.Decision:
    """Checks every requirement afresh. A refusal is a 409, and leaves the request pending."""
    return await hive.act(Lane.QUICK, promotion.approve, approval_id, hive.config, **dict(body or Terms()))


@router.post("/{approval_id}/deny")
async def deny(approval_id: str, hive: Hive, body: Denial | None = None) -> promotion.Decision:
    return await hive.act(Lane.QUICK, promotion.deny, approval_id, (body or Denial()).reason)

"""What a strategy's forward record must show. The lower bounds are floors that no setting goes under."""

from pydantic import Field

from forven_core.model import Model


class PromotionConfig(Model):
    min_sharpe_paper: float = Field(1.0, ge=0.25, le=100, description="To be exceeded on paper.")
    min_days_paper: float = Field(14, ge=3, le=3650)
    min_trades_paper: int = Field(10, ge=3, le=1_000_000, description="Closed trades.")
    min_sharpe_shadow: float = Field(1.2, ge=0.5, le=100, description="To be exceeded in shadow.")
    min_days_shadow: float = Field(14, ge=7, le=3650)
    min_trades_shadow: int = Field(10, ge=5, le=1_000_000)
    min_days_forward: float = Field(60, ge=14, le=3650, description="Paper and shadow together.")
    min_trades_forward: int = Field(30, ge=10, le=1_000_000, description="Paper and shadow together.")
    min_return_forward: float = Field(0, ge=0, le=100, description="To be exceeded over paper and shadow.")
    max_drawdown_forward: float = Field(0.15, gt=0, le=0.5, description="In paper, and in shadow.")
    min_profit_factor_shadow: float = Field(1.2, ge=1, le=100, description="To be exceeded in shadow.")

"""How hard the checks are. No preset eases a gate, the seal or the ledger; `relaxed` only admits more to them."""

from dataclasses import dataclass

from forven_core.config import Preset


@dataclass(frozen=True)
class Thresholds:
    # The quick screen and the readiness steps, on open bars.
    min_merit: float = -1.0
    min_open_sharpe: float = 0.5
    max_loss_chance: float = 0.05
    min_jitter_retention: float = 0.6
    min_cost_cover: float = 1.5
    # The gates.
    max_p_value: float = 0.05
    min_forward_sharpe: float = 0.5
    min_forward_ratio: float = 0.5
    max_pbo: float = 0.30
    min_positive_share: float = 0.95
    min_shifts_beaten: float = 0.80
    max_stress_ratio: float = 2.0
    max_drawdown: float = 0.5
    min_regimes: int = 2


PRESETS = {
    Preset.RELAXED: Thresholds(
        min_merit=-3.5,
        min_open_sharpe=0.3,
        max_loss_chance=0.15,
        min_jitter_retention=0.4,
        min_cost_cover=1.2,
    ),
    Preset.DEFAULT: Thresholds(),
    Preset.STRICT: Thresholds(
        min_merit=2.0,
        min_open_sharpe=1.0,
        max_loss_chance=0.01,
        min_jitter_retention=0.75,
        min_cost_cover=2.0,
        max_p_value=0.01,
        min_forward_sharpe=1.0,
        min_forward_ratio=0.6,
        max_pbo=0.15,
        min_positive_share=0.99,
        min_shifts_beaten=0.95,
        max_drawdown=0.35,
        min_regimes=3,
    ),
}

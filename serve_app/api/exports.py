"""A stored strategy's files, as downloads."""

import re
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from forven_actors.operations.exporting import FILES, ExportStrategy
from forven_actors.operations.operation import Lane
from serve_app.api.backend import AppBackend

router = APIRouter(prefix="/strategies", tags=["Strategies"])

_FileName = Annotated[str, Path(pattern=f"^({'|'.join(map(re.escape, FILES))})$")]
_OneMarket = Annotated[str | None, Query(description="One of its markets. By default, all.")]


@router.get("/{strategy_id}/export/{file}", response_class=Response)
async def export_strategy(
    strategy_id: str, file: _FileName, backend: AppBackend, market: _OneMarket = None
) -> Response:
    """Its rule, or all its trades or equity on open bars, as a download."""
    return await backend.run(Lane.HEAVY, _download, backend, strategy_id, file, market, unseal=False)


@router.post("/{strategy_id}/export/{file}", response_class=Response)
async def export_unsealed(
    strategy_id: str, file: _FileName, backend: AppBackend, market: _OneMarket = None
) -> Response:
    """The same through the sealed bars, which costs a look. Its other files, of the same bars, cost no more."""
    return await backend.run(Lane.HEAVY, _download, backend, strategy_id, file, market, unseal=True)


def _download(backend: AppBackend, strategy_id: str, file: str, market: str | None, unseal: bool) -> Response:
    record = backend.store.strategies.get(strategy_id)
    if file == "rule.txt":  # which holds no figure, and so needs no bars and no look
        content = record.source.encode()
    else:
        content = backend.with_store(
            ExportStrategy(strategy_id=record.id, market=market, unseal=unseal)
        ).file(file)
    headers = {"Content-Disposition": f'attachment; filename="{record.id}-{file}"'}
    return Response(content, headers=headers, media_type=FILES[file])

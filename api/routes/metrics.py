"""Metrics for Prometheus. They come from the ledger, so every API process gives those of the whole fleet."""

from types import SimpleNamespace
from typing import Any

from fastapi import APIRouter, Response

from ..backend import Service

router = APIRouter(tags=["fleet"])


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def get_metrics(service: Service) -> Response:
    from prometheus_client import generate_latest  # most services are never scraped, and need not load it

    from seams.ledger.monitoring.metrics import metrics

    found = await service.ledger.aread(metrics)
    collector: Any = SimpleNamespace(collect=lambda: found)
    return Response(generate_latest(collector), media_type="text/plain; version=0.0.4; charset=utf-8")

"""What became of a run's webhooks, and the secret that signs them."""

from seams.ledger import runs, webhooks
from seams.records.base import Page
from seams.records.webhooks import Delivery, SigningSecret

from ..backend import Service
from ..routing import router_for

router = router_for("webhooks")


@router.get("/runs/{id}/webhooks")
async def list_deliveries(id: str, service: Service) -> Page[Delivery]:
    return Page[Delivery](items=list(await service.ledger.aread(lambda tx: webhooks.of_run(tx, runs.resolve(tx, id)))))


@router.get("/webhooks/secret")
async def get_signing_secret(service: Service) -> SigningSecret:
    return SigningSecret(secret=service.settings.webhook_secret or await service.ledger.awrite(webhooks.signing_secret))

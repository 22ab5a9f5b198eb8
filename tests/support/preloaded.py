"""What a command would otherwise do for itself at each start. The process from which they are forked imports it."""

import gc
from contextlib import suppress
from importlib import import_module

from seams.cli.main import COLLECT_AFTER, COMMANDS
from seams.cli.roles import MODULES

from seams.composition.builtin import BUILTIN
from seams.composition.tree import read_base
from seams.records.base import Record, Request
from seams.runtime.settings import Settings

gc.set_threshold(COLLECT_AFTER)

LIBRARIES = """
alembic.command alembic.config psycopg sqlalchemy.dialects.postgresql.psycopg uvicorn.protocols.http.httptools_impl
celery.app.amqp celery.concurrency.solo celery.worker.components celery.worker.consumer celery.worker.worker
celery.app.control celery.app.events celery.backends.base celery.events celery.loaders.app celery.worker.autoscale
celery.worker.consumer.delayed_delivery celery.worker.strategy encodings.idna pydantic.dataclasses seams.cli.supervisor
kombu.transport.redis seams.client.blocking support.forks
"""
for name in [*MODULES.values(), *BUILTIN.values(), *LIBRARIES.split(), *(f"seams.cli.{name}" for name in COMMANDS)]:
    if "mcp" not in name:
        import_module(name)

models = [Record, Request, Settings]
for model in models:
    models += model.__subclasses__()
    with suppress(NameError):
        model.model_rebuild()

read_base()
gc.freeze()

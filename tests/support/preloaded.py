"""What a command would otherwise do for itself at each start. The process from which they are forked imports it."""

import gc
from contextlib import suppress
from importlib import import_module

from seams.cli.main import COLLECT_AFTER, COMMANDS
from seams.cli.roles import MODULES

from seams.composition.builtin import BUILTIN
from seams.records.base import Record, Request

gc.set_threshold(COLLECT_AFTER)

LIBRARIES = """
alembic.command alembic.config psycopg sqlalchemy.dialects.postgresql.psycopg uvicorn.protocols.http.httptools_impl
celery.app.amqp celery.concurrency.solo celery.worker.components celery.worker.consumer celery.worker.worker
kombu.transport.redis seams.client.blocking support.forks
"""
for name in [*MODULES.values(), *BUILTIN.values(), *LIBRARIES.split(), *(f"seams.cli.{name}" for name in COMMANDS)]:
    if "mcp" not in name:
        import_module(name)

models = [Record, Request]
for model in models:
    models += model.__subclasses__()
    with suppress(NameError):
        model.model_rebuild()

gc.freeze()

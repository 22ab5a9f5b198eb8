"""OpenTelemetry spans. Until an exporter is configured, none is made and the library is not loaded.

A run keeps the `traceparent` of the span in which it was created, so its trace goes on in whichever process runs it.
"""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from seams.errors import InvalidInput

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer, TracerProvider

Attributes = Mapping[str, str | int | float | None]
Annotate = Callable[[Attributes], None]

FLUSH_WITHIN = 3.0

_provider: "TracerProvider | None" = None
_tracer: "Tracer | None" = None
_NO_SPAN: AbstractContextManager[Annotate] = nullcontext(lambda attributes: None)


@contextmanager
def exporting(environ: Mapping[str, str], role: str) -> Iterator[None]:
    """It sends the last spans itself, since a forked role runs no exit handlers."""
    global _provider, _tracer
    if not environ.keys() & {"OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"}:
        yield
        return
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        raise InvalidInput(
            "OTEL_EXPORTER_OTLP_ENDPOINT is set, but traces need the extra `otel`. Install it, or unset the variable."
        ) from None
    # The SDK reads the process's environment, and ours includes the home's `.env`.
    os.environ.update({name: value for name, value in environ.items() if name.startswith("OTEL_")})
    os.environ.setdefault("OTEL_SERVICE_NAME", f"seams-{role}")
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    _provider, _tracer = provider, provider.get_tracer("seams")
    try:
        yield
    finally:
        # The exporter goes on trying a collector that is away for longer than a role may take to stop.
        (flushing := threading.Thread(target=provider.shutdown, daemon=True)).start()
        flushing.join(FLUSH_WITHIN)


def provider() -> "TracerProvider | None":
    return _provider


def span(name: str, attributes: Attributes, parent: str | None = None) -> AbstractContextManager[Annotate]:
    """Within the current span, or within the `traceparent` that is given. An empty one begins a trace."""
    return _span(_tracer, name, attributes, parent) if _tracer else _NO_SPAN


@contextmanager
def _span(tracer: "Tracer", name: str, attributes: Attributes, parent: str | None) -> Iterator[Annotate]:
    from opentelemetry.trace import StatusCode
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    def annotate(more: Attributes) -> None:
        current.set_attributes({key: value for key, value in more.items() if value is not None})
        if more.get("error.type"):
            current.set_status(StatusCode.ERROR)

    context = None if parent is None else TraceContextTextMapPropagator().extract({"traceparent": parent})
    # An error's message may quote a command or a model, so only its type leaves the service.
    with tracer.start_as_current_span(name, context, record_exception=False, set_status_on_exception=False) as current:
        annotate(attributes)
        try:
            yield annotate
        except Exception as error:
            annotate({"error.type": type(error).__name__})
            raise


def traceparent() -> str | None:
    """That of the current span."""
    if not _tracer:
        return None
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier)
    return carrier.get("traceparent")

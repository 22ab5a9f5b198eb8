"""The router: a bail dispatch over the shell providers."""

from dataclasses import dataclass, field

from seams.kernel import Bail, Context, Disposer
from seams.shell.definition import Declined, NoShell, Shell, ShellNeeds, Shells


@dataclass
class Request:
    needs: ShellNeeds | None
    """None asks for nothing, so that every provider passes."""
    passed: list[tuple[Shell, str]] = field(default_factory=list)


class Router(Shells):
    def __init__(self) -> None:
        self._claim = Bail[Request, Shell]("shell/claim")

    def add(self, ctx: Context, shell: Shell) -> Disposer:
        def claim(request: Request) -> Shell | None:
            if (reason := shell.declines(request.needs) if request.needs else "") is None:
                return shell
            request.passed.append((shell, reason))
            return None

        return self._claim.on(ctx, claim)

    def providers(self, ctx: Context) -> list[Shell]:
        self._claim(ctx, request := Request(None))
        return [shell for shell, _ in request.passed]

    def route(self, ctx: Context, needs: ShellNeeds) -> Shell:
        if shell := self._claim(ctx, request := Request(needs)):
            return shell
        raise NoShell([Declined(shell.facts.name, reason) for shell, reason in request.passed])


def apply(ctx: Context, config: object) -> None:
    ctx.provide(Shells, Router())

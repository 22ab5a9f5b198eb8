"""The router: a bail dispatch over the shell providers."""

from dataclasses import dataclass, field

from seams.kernel import Bail, Context, Disposer
from seams.records.options import SandboxMode
from seams.shell.definition import CANNOT_ENFORCE_HOSTS, Declined, NoShell, Shell, ShellFacts, ShellNeeds, Shells, World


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
            if (reason := _declines(shell, request.needs) if request.needs else "") is None:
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
        passed = {shell.facts: reason for shell, reason in request.passed}
        declined = [Declined(facts.name, reason) for facts, reason in passed.items()]
        raise NoShell(declined, _relevant(needs, passed) if passed else None)


def _declines(shell: Shell, needs: ShellNeeds) -> str | None:
    """A provider that has never heard of `hosts` would not think to decline them."""
    return CANNOT_ENFORCE_HOSTS if needs.hosts is not None and not shell.enforces_hosts else shell.declines(needs)


def _relevant(needs: ShellNeeds, passed: dict[ShellFacts, str]) -> list[str]:
    """The reasons of the providers that are meant for such a request. That pwsh is no bash helps nobody."""
    if needs.provider:
        meant = [facts for facts in passed if facts.name == needs.provider]
        if not meant:
            return [f"it has no shell provider '{needs.provider}', only: {', '.join(each.name for each in passed)}"]
    elif not (meant := [facts for facts in passed if facts.shell == needs.shell]):
        return [f"none of its providers runs {needs.shell}, only: {', '.join(sorted({each.shell for each in passed}))}"]
    confined = needs.sandbox is not SandboxMode.FULL_ACCESS or needs.network is False

    def fits(facts: ShellFacts) -> bool:
        return bool(facts.sandbox_mode) == confined if facts.world is World.HOST else bool(needs.labels)

    return [f"{facts.name}: {passed[facts]}" for facts in list(filter(fits, meant)) or meant]


def apply(ctx: Context, config: object) -> None:
    ctx.provide(Shells, Router())

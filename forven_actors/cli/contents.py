"""The commands under headings, for `forven --help`."""

from typing import Any

from typer.core import TyperGroup

SECTIONS = {
    "Start here": "demo data backtest sweep compare assess research serve sign-in",
    "Search and judge": "evolve dream gauntlet trial trials weights show export chat imprint audit calibrate",
    "From a certificate to real money": "strategies why promote approvals approve deny mode events",
    "Options": "options",
    "Agents": "spawn agents tick retire reset replay",
    "Trading": "positions doctor floor status halt resume ceiling revoke archive parity",
    "Hands-off research": "daemon scheduler crucibles mcp",
}
_WHOLE_SENTENCE = 200


class Contents(TyperGroup):
    # Typer keeps the classes of these two arguments private.
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [
                        (name.ljust(width), self.commands[name].get_short_help_str(_WHOLE_SENTENCE))
                        for name in names.split()
                    ]
                )

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """`forven import` is answered with `forven data import`, and not with a command that is spelt alike."""
        if args[0] not in self.commands:
            for name, group in self.commands.items():
                if isinstance(group, TyperGroup) and args[0] in group.commands:
                    ctx.fail(f"No such command {args[0]!r}. Did you mean '{name} {args[0]}'?")
        return super().resolve_command(ctx, args)

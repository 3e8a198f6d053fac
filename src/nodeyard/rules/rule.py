"""The one declaration of a rule, from which its findings, `explain`, SARIF and the rules page all come."""

from types import ModuleType
from typing import Literal, TypeAlias

from msgspec import Struct

Severity: TypeAlias = Literal["error", "warning", "note"]


class Rule(Struct, frozen=True, kw_only=True):
    id: str
    # The usual severity. Where a finding can have another, the text says when.
    severity: Severity
    summary: str
    text: str
    fix: str
    # A link to the upstream page or source file that decides the behaviour. A rule about the behaviour of nodeyard
    # itself links to the closest upstream page on its subject.
    source: str
    # Whether the rule runs only on cloud data from an account.
    live: bool = False
    # Whether a value that the rule rejects finds nothing in any account, which then need not be reported too.
    rejects_in_any_account: bool = False


def declared_in(*modules: ModuleType) -> tuple[Rule, ...]:
    """The rules that these modules declare, ordered by id."""
    rules = (value for module in modules for value in vars(module).values() if isinstance(value, Rule))
    return tuple(sorted(rules, key=lambda rule: rule.id))

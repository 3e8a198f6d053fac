"""Splits a shell script into its simple commands, with quotes removed and variables expanded where that is certain.

Nothing is run. A value that depends on a command's output, on the environment or on a branch becomes `AT_BOOT`. `shlex`
cannot do this, because it forgets which parts of a word were quoted, and knows no here-documents.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from nodeyard.aws.userdata.bootsettings import AT_BOOT

# Past this many characters in all, variables are no longer expanded, since each line can double one.
_MOST_EXPANDED = 2**18
_BLANK = re.compile(r"(?:[ \t]|\\\n)++|#[^\n]*+")
_HERE_DOCUMENT = re.compile(r"""<<(?!<)-?[ \t]*+\\?["']?([\w.-]++)["']?""")
_REDIRECTION = re.compile(r"(?:[0-9]?[<>]{1,3}+|&>>?)&?[ \t]*+")
_OPERATOR = re.compile(r"&&|\|\||;;|[;&|()\n]")
_PLAIN = re.compile(r"""[^ \t\n;&|()<>'"\\$`]++""")
_IN_QUOTES = re.compile(r'[^"\\$`]++')
_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*+)|\{([A-Za-z_]\w*+)(?::?[-=][^{}]*+)?\}|\{[^{}]*+\}|[0-9@*#?$!-])")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)(\+?)=")
_OPENING = frozenset({"if", "for", "while", "until", "case", "{"})
_CLOSING = frozenset({"fi", "done", "esac", "}"})
_KEYWORDS = _OPENING | _CLOSING | {"then", "elif", "else", "do", "!"}
_DECLARING = frozenset({"export", "declare", "local", "readonly"})


@dataclass
class Command:
    row: int
    """It starts on this row of the script, counted from 1."""
    words: list[str] = field(default_factory=list)
    """They are empty if the command only assigns variables."""
    assigned: dict[str, str] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    """The exported variables, and those that are assigned before its first word."""
    input: str = ""
    """The text of its here-documents, as written."""
    substituted: list[str] = field(default_factory=list)
    """The text of each `$(…)` in it, as written."""
    is_conditional: bool = False


def commands(script: str) -> list[Command]:
    return list(_Reader(script).commands())


class _Reader:
    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        self._row, self._counted = 1, 0
        self._variables: dict[str, str] = {}
        self._exported: dict[str, str] = {}
        self._depth = self._expanded = 0
        self._substituted: list[str] = []
        self._awaited: list[tuple[str, Command]] = []

    def commands(self) -> Iterator[Command]:
        operator = ""
        while self._at < len(self._text):
            self._row += self._text.count("\n", self._counted, self._at)
            self._counted = self._at
            command = Command(self._row)
            self._substituted = command.substituted
            follows_a_test = operator in ("&&", "||")
            operator = self._fill(command)
            command.is_conditional = follows_a_test or self._depth > 0
            self._assign(command)
            if operator == "\n":
                self._read_here_documents()
            if command.words or command.assigned:
                yield command

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self._text, self._at)
        self._at = found.end() if found else self._at
        return found

    def _fill(self, command: Command) -> str:
        """Read to the end of one command, and return the operator that ends it."""
        while self._at < len(self._text):
            if self._take(_BLANK):
                continue
            if here := self._take(_HERE_DOCUMENT):
                self._awaited.append((here[1], command))
            elif self._take(_REDIRECTION):
                self._word(splits=False)
            elif operator := self._take(_OPERATOR):
                return operator[0]
            elif (not command.words or command.words[0] in _DECLARING) and (name := self._take(_ASSIGNMENT)):
                earlier = self._value(name[1], "") if name[2] else ""
                command.assigned[name[1]] = earlier + "".join(self._word(splits=False))
            else:
                self._add_words(command, self._word(splits=True))
        return ""

    def _add_words(self, command: Command, words: list[str]) -> None:
        if not command.words and len(words) == 1 and words[0] in _KEYWORDS:
            self._depth = max(0, self._depth + (words[0] in _OPENING) - (words[0] in _CLOSING))
        else:
            self._depth += words == ["{"] and command.words[0] == "function"
            command.words += words

    def _assign(self, command: Command) -> None:
        if command.words and command.words[0] not in _DECLARING:
            command.environment = self._exported | command.assigned if command.assigned else self._exported
            return
        for name, value in command.assigned.items():
            is_certain = not command.is_conditional or self._variables.get(name) == value
            self._variables[name] = value if is_certain else AT_BOOT
        exports = [*command.words[1:], *command.assigned] if command.words[:1] == ["export"] else []
        if changed := [*exports, *(name for name in command.assigned if name in self._exported)]:
            self._exported = self._exported | {name: self._variables.get(name, AT_BOOT) for name in changed}
        command.words = []

    def _read_here_documents(self) -> None:
        for mark, command in self._awaited:
            end = re.compile(rf"^[ \t]*+{re.escape(mark)}$", re.MULTILINE).search(self._text, self._at)
            command.input += self._text[self._at : end.start() if end else None]
            self._at = end.end() if end else len(self._text)
        self._awaited.clear()

    def _word(self, *, splits: bool) -> list[str]:
        """Read one word, which an unquoted variable may turn into several, or into none."""
        words: list[list[str]] = [[]]
        while self._at < len(self._text):
            character = self._text[self._at]
            if plain := self._take(_PLAIN):
                words[-1].append(plain[0])
            elif character == "'":
                words[-1].append(self._until("'"))
            elif character == '"':
                words[-1].append(self._quoted())
            elif character == "\\":
                words[-1].append(self._text[self._at + 1 : self._at + 2].strip("\n"))
                self._at += 2
            elif character in "$`":
                first, *others = re.split(r"\s+", self._expansion()) if splits else [self._expansion()]
                words[-1] += filter(None, [first])
                words += ([other] if other else [] for other in others)
            else:
                break
        return ["".join(pieces) for pieces in words if pieces]

    def _until(self, closing: str) -> str:
        start = self._at + 1
        end = self._text.find(closing, start)
        self._at = len(self._text) if end < 0 else end + 1
        return self._text[start : self._at - 1]

    def _quoted(self) -> str:
        pieces = []
        self._at += 1
        while self._at < len(self._text) and self._text[self._at] != '"':
            if plain := self._take(_IN_QUOTES):
                pieces.append(plain[0])
            elif self._text[self._at] == "\\":
                escaped = self._text[self._at + 1 : self._at + 2]
                pieces.append(escaped.strip("\n") if escaped in '"\\$`\n' else f"\\{escaped}")
                self._at += 2
            else:
                pieces.append(self._expansion())
        self._at += 1
        return "".join(pieces)

    def _value(self, name: str, if_unset: str) -> str:
        value = self._variables.get(name, if_unset)
        self._expanded += len(value)
        return value if self._expanded <= _MOST_EXPANDED else AT_BOOT

    def _expansion(self) -> str:
        if variable := self._take(_VARIABLE):
            value = self._value(variable[1] or variable[2] or "", AT_BOOT)
            return AT_BOOT if not value and variable[0].endswith("}") and ":" in variable[0] else value
        start = self._at
        if self._text[self._at] == "`":
            self._until("`")
        elif self._text.startswith("$(", self._at):
            self._skip_brackets()
        else:
            self._at += 1
            return AT_BOOT if self._text.startswith("{", self._at) else "$"
        self._substituted.append(self._text[start : self._at])
        return AT_BOOT

    def _skip_brackets(self) -> None:
        self._at, depth = self._at + 2, 1
        while depth and self._at < len(self._text):
            character = self._text[self._at]
            if character in "'\"":
                self._until(character)
            else:
                depth += (character == "(") - (character == ")")
                self._at += 1 + (character == "\\")

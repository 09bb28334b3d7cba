"""As much of GitHub's `${{ }}` as the workflows use. Anything else is an error."""

import json
import re
from collections.abc import Callable
from typing import Any

Context = dict[str, Any]

TOKEN = re.compile(r"'[^']*'|[\w.-]+|[=!]=|&&|\|\||\S")
PLACE = re.compile(r"\$\{\{(.*?)\}\}")
STATUS = re.compile(r"\b(always|cancelled|failure|success)\(")


class Parser:
    def __init__(self, source: str, context: Context) -> None:
        self.tokens: list[str] = TOKEN.findall(source)
        self.context = context

    def take(self, token: str) -> bool:
        return self.tokens[:1] == [token] and bool(self.tokens.pop(0))

    def either(self) -> Any:
        value = self.both()
        while self.take("||"):
            other = self.both()
            value = value or other
        return value

    def both(self) -> Any:
        value = self.equal()
        while self.take("&&"):
            other = self.equal()
            value = value and other
        return value

    def equal(self) -> Any:
        value = self.single()
        if self.take("!="):
            return value != self.single()
        return value == self.single() if self.take("==") else value

    def single(self) -> Any:
        token = self.tokens.pop(0)
        if token == "!":
            return not self.single()
        if token.startswith("'"):
            return token[1:-1]
        if token.isdigit() or token in ("true", "false"):
            return json.loads(token)
        if self.take("("):
            arguments = []
            while not self.take(")"):
                arguments.append(self.either())
                self.take(",")
            return self.call(token, arguments)
        first, *names = token.split(".")
        value = self.context[first]
        for name in names:
            # Only an input may be absent. Any other name that is has been misspelt.
            value = value.get(name) if first == "inputs" else value[name]
        return value

    def call(self, name: str, arguments: list[Any]) -> Any:
        functions: dict[str, Callable[..., Any]] = {
            "always": lambda: True,
            "cancelled": lambda: False,
            "failure": lambda: not self.context["is_well"],
            "fromJSON": json.loads,
            "join": lambda items, between: between.join(items),
        }
        return functions[name](*arguments)


def evaluate(source: str, context: Context) -> Any:
    parser = Parser(source, context)
    value = parser.either()
    if parser.tokens:
        raise ValueError(f"cannot read {source}")
    return value


def text(value: Any) -> str:
    return json.dumps(value) if isinstance(value, bool) else str("" if value is None else value)


def fill(value: Any, context: Context) -> Any:
    if isinstance(value, dict):
        return {key: fill(item, context) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    places = PLACE.findall(value)
    if len(places) == 1 and PLACE.fullmatch(value):
        return evaluate(places[0], context)
    return PLACE.sub(lambda place: text(evaluate(place[1], context)), value)


def holds(condition: str | None, context: Context) -> bool:
    """After a failure, only a condition that asks about it is looked at."""
    if not context["is_well"] and not STATUS.search(condition or ""):
        return False
    return condition is None or bool(evaluate(PLACE.sub(r"\1", condition), context))

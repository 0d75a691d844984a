"""`ssl.principal.mapping.rules`: from the name in a certificate to a user's name."""

import re

import msgspec

from kbroker.config.entry import as_text

_PART = r"(?:\\.|[^\\/])*"
_RULE = rf"[\s,]*(?:DEFAULT|RULE:({_PART})/({_PART})/([LU]?))\s*(?:,|$)"
# In a class, Java reads these as set operations and Python as plain characters.
_MEANS_OTHERWISE_IN_JAVA = r"(?<!\\)\[(?:\\.|[^\\\]])*(?:\[|&&)"


class _Rule(msgspec.Struct, frozen=True):
    pattern: re.Pattern[str]
    replacement: str
    case: str

    def apply(self, name: str) -> str:
        def replace(match: re.Match[str]) -> str:
            def expand(part: re.Match[str]) -> str:
                escaped, number, group_name = part.groups()
                if number and int(number) > self.pattern.groups:
                    return part[0]
                return escaped or match[group_name or int(number)] or ""

            return re.sub(r"\\(.)|\$(\d)|\$\{(\w+)\}", expand, self.replacement)

        replaced = self.pattern.sub(replace, name)
        return {"L": replaced.lower(), "U": replaced.upper()}.get(self.case, replaced)


class PrincipalRules(msgspec.Struct, frozen=True):
    text: str
    rules: tuple[_Rule | None, ...] = (None,)
    """None is DEFAULT."""

    def __str__(self) -> str:
        return self.text

    def user_of(self, distinguished_name: str) -> str | None:
        """By the first rule that matches the whole name, if one does."""
        for rule in self.rules:
            if rule is None:
                return distinguished_name
            if rule.pattern.fullmatch(distinguished_name):
                return rule.apply(distinguished_name)
        return None


def _compile(pattern: str, replacement: str, case: str) -> _Rule:
    if re.search(_MEANS_OTHERWISE_IN_JAVA, pattern):
        raise ValueError(pattern)
    try:
        compiled = re.compile(re.sub(r"\(\?<(?=\w)", "(?P<", pattern), re.ASCII)
    except re.error:
        raise ValueError(pattern) from None
    if set(re.findall(r"\$\{(\w+)\}", replacement)) - compiled.groupindex.keys():
        raise ValueError(replacement)
    return _Rule(compiled, replacement, case)


class PrincipalRulesType:
    kafka_type = "STRING"
    expected = "a list of DEFAULT and RULE:pattern/replacement/[L or U], with patterns that Java and Python read alike"

    def parse(self, value: object) -> PrincipalRules:
        text = rest = as_text(value)
        if text in ("", "DEFAULT"):
            return PrincipalRules("DEFAULT")
        rules = []
        while rest:
            if not (found := re.match(_RULE, rest)):
                raise ValueError(value)
            rules.append(None if found[1] is None else _compile(*found.groups()))
            rest = rest[found.end() :]
        return PrincipalRules(text, tuple(rules))

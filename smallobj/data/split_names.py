"""What a split's name says about its use."""

import re

ROLES = ("trainval", "train", "val", "test")
_NAME = re.compile(
    r"(?:(?P<trainval>train[_-]?val)|(?P<train>train(?:ing)?)"
    r"|(?P<val>val(?:id(?:ation)?)?|eval)|(?P<test>test(?:ing)?))"
    r"(?:[ _-]?(?:\d{4}|set|data|images|list))?",
    re.IGNORECASE,
)


def role_of(name: str) -> str | None:
    """One of `ROLES`, for names such as `Valid`, `train2017` or `test_set`."""
    return match.lastgroup if (match := _NAME.fullmatch(name)) else None

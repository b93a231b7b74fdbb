"""The English in the sources and the Chinese dictionary hold the same texts. These need no browser."""

import re

from driver import CHINESE, PLACEHOLDER, SOURCES

CODE = "\n".join(
    path.read_text("utf-8") for path in SOURCES.rglob("*.js") if path.parent.name not in ("vendor", "locales")
)


def test_no_translation_is_missing_or_unused():
    assert set(re.findall(r'\bt\(\s*"([^"]+)"', CODE)) == set(CHINESE)
    assert re.findall(r'(?<!function )\bt\((?!\s*").*', CODE) == []


def test_each_translation_is_chinese_and_has_the_same_values():
    def names(text):
        return {name for name, *_ in PLACEHOLDER.findall(text)}

    for english, chinese in CHINESE.items():
        assert (names(chinese), chinese != english) == (names(english), True), english

"""Tests of message selection and rendering."""

from leastwise.report.environment import create_environment
from leastwise.report.message import Message, render_message, select_all, select_first


def test_selectors_follow_condition_order():
    conditions = {"first": 0, "second": [1], "third": True}
    assert [message.key for message in select_all("topic", conditions)] == ["topic.second", "topic.third"]
    assert select_first("topic", conditions, size=2).parameters == {"size": 2}
    assert select_first("topic", {"first": None}) is None


def test_render_message_nests_joins_and_escapes_once(tmp_path):
    (tmp_path / "sentences").mkdir()
    (tmp_path / "sentences" / "custom.html").write_text(
        "{% macro bold(text) %} <b>{{ text }}</b> {% endmacro %}"
        "{% macro sentence(subject, stop) %}{{ subject }}{{ stop }}{% endmacro %}"
    )
    message = Message("custom.sentence", subject=Message("custom.bold", text="a<b"), undeclared=1)
    text = render_message(create_environment(templates=tmp_path), [message, None, [message]], stop=".")
    assert text == "<b>a&lt;b</b>. <b>a&lt;b</b>."

import re

from babel.messages import pofile

from leastwise.report import catalog
from leastwise.report.paths import TEMPLATES
from report.reports import analyze_small_table, extract_text, read_pdf, render_analysis, render_html


def list_plural_forms(text):
    return [text] if isinstance(text, str) else list(text)


def list_placeholders(text):
    return sorted(re.findall(r"%\(\w+\)s|%.?", text.replace("%%", "")))


def test_chinese_catalog_is_complete_with_matching_placeholders():
    """To add what is missing, run `python -m leastwise.report.catalog` and fill in templates/locale/zh.po."""
    # Chinese has one form for every count, so it stands for the English plural.
    with (TEMPLATES / "locale" / "zh.po").open("rb") as file:
        entries = [entry for entry in pofile.read_po(file) if entry.id and not entry.fuzzy]
    translations = {list_plural_forms(entry.id)[-1]: list_plural_forms(entry.string)[0] for entry in entries}
    expected = [list_plural_forms(message.id)[-1] for message in catalog.extract_catalog() if message.id]
    assert [message for message in expected if not translations.get(message)] == []
    assert [
        message for message in expected if list_placeholders(message) != list_placeholders(translations[message])
    ] == []
    assert set(translations) == set(expected)


def test_chinese_report_has_no_english_sentences():
    html = render_html(analyze_small_table(), lang="zh")
    assert '<html lang="zh-Hans">' in html and "能用来预测吗？" in html and "截距" in html
    assert re.findall(r"\b(?:the|and|of|is|rows?|with)\b", extract_text(html)) == []


def test_pdf_falls_back_to_english_without_chinese_font(monkeypatch):
    monkeypatch.setattr(
        "leastwise.report.figures.fonts.find_font_family",
        lambda character: None if character > "\u3000" else "DejaVu Sans",
    )
    report = render_analysis(analyze_small_table(), lang="zh")
    assert "能用来预测吗？" in report.files["report.html"].decode()
    assert "Can I predict with it?" in read_pdf(report.files["report.pdf"]).pages[0].extract_text()
    assert "fonts-noto-cjk" in report.notices[0]

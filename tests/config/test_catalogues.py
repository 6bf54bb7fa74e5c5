"""The shipped translations, and an operator's own wording."""

import re
import subprocess
import sys

import polib
import pytest
from typer.testing import CliRunner

from config.language import Language, english, speaking, tr, tr_count
from config.language.catalogue import FOLDER, SHIPPED, all_sentences, catalogue, placeholders
from config.loading.sentences import wording_fault
from config.mistakes import ConfigError
from config.people import Place
from gateway.cli import app
from gateway.commands.table import COMMANDS
from scripts.catalogues import ROOT, sentences_in_source

WEB = "channels: {web: {}}\n"


def names(text):
    return {re.match(r"\{(\w+)", each)[1] for each in placeholders(text)}


def test_the_template_holds_the_sentences_in_the_source():
    assert set(sentences_in_source()) == set(all_sentences().values()), "run `uv run python -m scripts.catalogues`"
    assert {path.stem for path in FOLDER.glob("*.po")} == set(SHIPPED)


@pytest.mark.parametrize("code", SHIPPED)
def test_a_catalogue_is_complete_and_keeps_every_placeholder(code):
    shipped = catalogue(code)
    assert shipped.sentences.keys() == all_sentences().keys()
    assert {shipped.plural_form(count) for count in range(200)} == set(range(shipped.plural_forms))
    for text, forms in shipped.sentences.items():
        assert wording_fault(code, text, forms) is None, text
        assert len(forms) == (shipped.plural_forms if all_sentences()[text][1:] else 1), text
        for form in forms:
            assert names(form) == names(text), text
            # Commands and settings are typed, so they must stay as they are.
            assert all(typed in form for typed in re.findall(r"`[^`]+`|\{prefix\}\w+|[a-z]+_[a-z_]+", text)), text
    assert all(len(shipped.sentences[text][0]) <= 100 for each in COMMANDS.values() if (text := each.help))
    assert "language model" in polib.pofile(str(FOLDER / f"{code}.po")).header


def test_russian_has_three_plural_forms():
    with speaking(Language("ru")):
        said = [tr_count("{count} picture", "{count} pictures", count) for count in (1, 2, 5, 11, 21)]
    assert said == ["1 рисунок", "2 рисунка", "5 рисунков", "11 рисунков", "21 рисунок"]
    assert [english(each) for each in said[::4]] == ["1 picture", "21 pictures"]


def test_a_value_stays_text():
    with speaking(Language("de")):
        assert tr("{name} is empty.", name="{name.__class__}") == "{name.__class__} ist leer."
        assert tr("A plug-in's own {words") == "A plug-in's own {words"


def test_english_reads_no_catalogue():
    code = "import sys; from config.language import tr; tr('Stopped.'); sys.exit('polib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_the_person_comes_before_the_chat_the_channel_and_the_top_level(load_text):
    channels = "channels: {a: {type: web, language: es, chats: {x: {language: pt_BR}}}, b: {type: web}}"
    settings = load_text(f"language: DE\n{channels}").settings
    cases = [("a", "x", "zh-hans"), ("a", "x", "en-GB"), ("a", "x", "fr"), ("a", "y", ""), ("b", "x", "fr")]
    chosen = [settings.language_of(settings.channels[name], Place(chat), person).code for name, chat, person in cases]
    assert chosen == ["zh", "en", "pt", "es", "de"]


def test_an_operator_rewords_a_sentence_and_adds_a_language(load_text):
    settings = load_text(f"""
        language: fr
        sentences:
          en: {{Stopped.: Halted.}}
          pt-PT: {{The file is empty.: O ficheiro está vazio.}}
          fr:
            "{{count}} picture": ["{{count}} image", "{{count}} images"]
        {WEB}""").settings

    def say(person, function, *arguments):
        with speaking(settings.language_of(settings.channels["web"], None, person)):
            return function(*arguments)

    assert [say(person, tr, "Stopped.") for person in ("en", "pt-PT", "")] == ["Halted.", "Interrompido.", "Stopped."]
    assert say("pt-pt", tr, "The file is empty.") == "O ficheiro está vazio."
    assert say("", tr_count, "{count} picture", "{count} pictures", 2) == "2 images"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("language: German", "unknown language; choose from en, de"),
        ("sentences: {en: {Stoped: x}}", 'unknown sentence; did you mean "Stopped."?'),
        ("sentences: {Stopped.: Halted.}", "expected `key: value` lines"),
        ("sentences: {English: {Stopped.: x}}", "expected a language's code"),
        ("sentences: {en: {Stopped.: ''}}", "the wording is empty"),
        ("sentences: {en: {Stopped.: [a, b]}}", "has no plural"),
        ("sentences: {en: {Stopped.: '{'}}", "a brace is not matched"),
        ("sentences: {en: {'{name} is empty.': '{file}?'}}", "unknown placeholder {file}; this sentence has {name}"),
        ("sentences: {en: {'{name} is empty.': '{name.upper}'}}", "unknown placeholder"),
        ("sentences: {en: {'{name} is empty.': '{name:d}'}}", "unknown placeholder"),
        ("sentences: {ru: {'{count} picture': [a, b]}}", "plural forms (3)"),
    ],
)
def test_a_mistake_is_named_with_its_line(load_text, text, message):
    with pytest.raises(ConfigError, match=rf"bot.yaml:2: .*{re.escape(message)}"):
        load_text(WEB + text)


@pytest.mark.parametrize("code", ["en", "ru"])
def test_the_list_of_sentences_can_be_pasted_into_the_configuration(load_text, code):
    listed = CliRunner().invoke(app, ["sentences", "--language", code]).output
    assert load_text(WEB + listed).settings.sentences[code] == (catalogue(code).sentences or all_sentences())

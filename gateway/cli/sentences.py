"""The command that lists what the bot itself can say."""

from typing import Annotated

import typer


def sentences(language: Annotated[str, typer.Option(help="Show the wording of this language.")] = "en") -> None:
    """List the bot's own sentences, as YAML to copy into the configuration and reword."""
    import json

    from config.language.catalogue import all_sentences, catalogue

    shipped = catalogue(language.lower().partition("-")[0]).sentences
    print(f"sentences:\n  {language}:")
    for text, in_english in all_sentences().items():
        forms = shipped.get(text, in_english)
        key, value = (json.dumps(each, ensure_ascii=False) for each in (text, forms if forms[1:] else forms[0]))
        print(f"    {key}: {value}")

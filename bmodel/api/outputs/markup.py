"""The elements of the report's page. Whatever text they are given stays text."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape

from bmodel.api.results.formatting import html_table
from bmodel.plots.figures import Plot

PICTURE_DPI = 160


def tag(name: str, text: str, style: str = "") -> str:
    """An HTML element with this text, and of this class in the style sheet."""
    opening = f"{name} class={style}" if style else name
    return f"<{opening}>{escape(text)}</{name}>"


def aside(text: str) -> str:
    return tag("p", text, "aside")


def table(rows: Sequence[Sequence[str]], style: str = "") -> str:
    return f'<div class="wide {style}">{html_table(rows)}</div>'


def image(content: bytes, subtype: str, description: str, attributes: str = "") -> str:
    """An image that is part of the page itself."""
    source = f"data:image/{subtype};base64,{b64encode(content).decode()}"
    return f'<img src="{source}" alt="{escape(description)}"{attributes}>'


def picture(plot: Plot, description: str) -> str:
    return image(plot.picture(dpi=PICTURE_DPI), "png", description, f" width={plot.screen_width}")

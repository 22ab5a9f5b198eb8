"""A program that makes Markdown of the HTML on its input. Its argument is the page's URL."""

import sys

from html_to_markdown import ConversionOptions, PreprocessingOptions, convert


def main() -> None:
    # An agent finds its way by a site's menus, and some sites wrap a whole page in a form.
    kept = PreprocessingOptions(remove_navigation=False, remove_forms=False)
    options = ConversionOptions(
        base_url=sys.argv[1], preprocessing=kept, compact_tables=True, inline_data_media="alt_text_only"
    )
    sys.stdout.buffer.write((convert(sys.stdin.buffer.read().decode(), options).content or "").encode())


if __name__ == "__main__":
    main()

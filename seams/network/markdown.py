"""A program that makes Markdown of the HTML on its input.

Its arguments are the page's URL, and the bytes that it may use and write. Markdown can be far longer than its page,
since each link is made whole.
"""

import resource
import sys
from contextlib import suppress

from html_to_markdown import ConversionOptions, PreprocessingOptions, convert


def main() -> None:
    url, memory, longest = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    with suppress(ValueError):  # the worker's own limit is lower
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    # An agent finds its way by a site's menus, and some sites wrap a whole page in a form.
    kept = PreprocessingOptions(remove_navigation=False, remove_forms=False)
    options = ConversionOptions(
        base_url=url, preprocessing=kept, compact_tables=True, inline_data_media="alt_text_only"
    )
    sys.stdout.buffer.write((convert(sys.stdin.buffer.read().decode(), options).content or "").encode()[:longest])


if __name__ == "__main__":
    main()

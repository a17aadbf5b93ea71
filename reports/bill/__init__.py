"""A bill in each format. The module that has a format's name renders it."""

FORMATS = ("terminal", "json", "markdown", "html")

SIGNATURE = "|".join(
    [
        r"\AThe bill for [\d,]+ requests?\b",
        r'\A\{\s*"schema": ?\d+,\s*"requests": ',
        r"\A## cacheproof: the bill\n",
        r"\A<!doctype html>\n(<.*\n)*<title>The bill · cacheproof</title>",
    ]
)
"""How a bill in each of the formats starts."""

"""A result in each format. The module that has a format's name renders it."""

FORMATS = ("terminal", "json", "markdown", "junit", "github", "html")

SIGNATURE = "|".join(
    [
        r"(\A|\n\n)(PASS|FAIL|NO VERDICT)  (\d|No|The).*(\n {6,12}\S.*)*\.\n\Z",
        r'\A\{\s*"schema": ?\d+,\s*"verdict": ',
        r"\A## \S cacheproof: (PASS|FAIL|NO VERDICT)\n",
        r'\A<\?xml .*\n<testsuites name="cacheproof" ',
        r"\A::(error|warning|notice) title=cacheproof%3A ",
        r"\A\s*<!doctype html>\n(<.*\n)*<title>.* · cacheproof</title>",
    ]
)
"""How a report in each of the formats starts or ends, in this release and in earlier ones."""

"""The bill in GitHub-flavoured Markdown, for a job summary or a ticket."""

from collections.abc import Iterator

from cacheproof.bill.record import Bill, Cause
from cacheproof.reports.bill import words
from cacheproof.reports.layout.figures import count
from cacheproof.reports.layout.markdown import code, prose, table
from cacheproof.reports.result.markdown import excerpt_block

MAX_CAUSES = 10
MAX_GROUPS = 100


def render(bill: Bill, *, verbose: bool = False) -> str:
    answers = [
        f"- {each.label}: **{prose(each.figure)}**" + (each.aside and f", {prose(each.aside)}")
        for each in words.answers(bill)
    ]
    parts = [
        "## cacheproof: the bill",
        f"{words.scope(bill)}.",
        "\n".join(answers),
        *(f"**Warning:** {prose(text)}" for text in words.warnings(bill)),
        "\n".join(f"- {code(problem)}" for problem in bill.problems),
        *_causes(bill, None if verbose else MAX_CAUSES),
        *_groups(bill, None if verbose else MAX_GROUPS),
        *(f"Remark: {prose(text)}" for text in words.remarks(bill)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _causes(bill: Bill, limit: int | None) -> Iterator[str]:
    causes = bill.total.causes
    yield f"### {words.CAUSES}"
    yield "Savings are predicted." if causes else words.NO_CAUSES
    for number, cause in enumerate(words.first_causes(bill, limit), 1):
        yield from _cause(number, cause, bill)
    if limit and causes[limit:]:
        yield f"`--verbose` shows {count(len(causes) - limit, 'more cause')}."


def _cause(number: int, cause: Cause, bill: Bill) -> Iterator[str]:
    amount, reach = prose(words.amount(cause)), prose(words.reach(cause, bill))
    yield f"**\\[{number}\\] {amount}**: {code(cause.code)} {reach}"
    place = ", ".join(map(code, filter(None, [cause.example, cause.path])))
    yield f"- Cause: {prose(cause.cause)}\n- Fix: {prose(cause.fix)}\n- Example: {place}"
    if excerpts := words.excerpts(cause):
        yield excerpt_block(excerpts)


def _groups(bill: Bill, limit: int | None) -> Iterator[str]:
    heading = [prose(cell) for cell in words.heading(bill)]
    rows = ([prose(cell) for cell in words.row(each)] for each in words.first_groups(bill, limit))
    yield f"### {words.HOUR}"
    yield table(heading, rows, numbers=len(heading) - 1)
    if limit and bill.groups[limit:]:
        yield f"`--verbose` shows {count(len(bill.groups) - limit, 'more group')}."

"""Each fix that a finding can advise, beside the function that follows it.

A repair turns a request into the one that the client would send instead. It applies to the whole
job from its first request on, as a change to the client's code would.
"""

from collections.abc import Callable
from functools import partial
from math import inf

from msgspec import Struct

from cacheproof.conformance.judge.repairs import delivery, head, history, marks, shared
from cacheproof.conformance.judge.repairs.draft import Draft
from cacheproof.conformance.judge.step import Step
from cacheproof.fakes.cache.call import Call


class Repair(Struct, frozen=True):
    rewrite: Callable[[Step, Draft], Call]
    fix: str | None = None
    """None where the advice is the code's own, in `codes.py`."""
    last_resort: bool = False
    """Whether it is played only if no other repair saves anything."""


_CUT = "Let the history grow to {} the size that you keep now, and then cut it back at once."

REPAIRS = {
    "freeze-system": Repair(head.freeze_system),
    "system-to-tail": Repair(
        head.system_to_tail,
        "Take what varies out of the system prompt. Send it last, behind the last breakpoint, and"
        " leave it out of later requests.",
    ),
    "system-first": Repair(
        shared.system_first,
        "Keep only the text that recurs in the system prompt, such as the rules and a tenant's"
        " handbook, with a breakpoint behind it. Send what varies as a message, and append a new"
        " one when it changes.",
    ),
    "shared-first": Repair(
        shared.shared_first,
        "Put the text that the requests share first, with a breakpoint behind it, and what varies"
        " last. Let a history in it grow, not slide.",
    ),
    "all-tools": Repair(
        head.all_tools,
        "Send all the tools of this run in one list, from the first request on, and say in a"
        " message which apply.",
    ),
    "keep-tools": Repair(
        head.keep_tools, "Keep each tool once it has been sent, and refuse unwanted calls of it."
    ),
    "sort-tools": Repair(head.sort_tools),
    "freeze-tools": Repair(head.freeze_tools),
    "job-tools": Repair(head.job_tools),
    "one-cache": Repair(head.one_cache),
    "dearest-model": Repair(head.dearest_model),
    "last-model": Repair(
        head.last_model, "Start the conversation on the model that it ends on.", last_resort=True
    ),
    "one-setting": Repair(head.one_setting),
    "job-setting": Repair(
        head.job_setting,
        "Send one value with all requests that share this prompt. Ask for the rest in words.",
    ),
    "job-key": Repair(head.job_setting, "Send one key for all requests that share this prompt."),
    "append-only": Repair(history.append_only),
    "keep-tail": Repair(
        history.append_only, "Leave that text in the history, and append the next one behind it."
    ),
    "message-to-tail": Repair(
        history.message_to_tail,
        "Send the message that changes last, behind the last breakpoint, and leave it out of later"
        " requests.",
    ),
    "keep-reasoning": Repair(
        history.append_only, "Keep the reasoning that you have sent once in every later request."
    ),
    "call-order": Repair(
        history.append_only,
        "Send parallel tool results in the order of their calls, the first time too.",
    ),
    "as-blocks": Repair(
        history.as_blocks,
        "Split the text: send each step as a message or a block of its own, behind all that was"
        " sent before, and mark the last. Drop no old step, and put a counter or a clock last.",
    ),
    "cut-at-2": Repair(partial(history.cut_rarely, 2), _CUT.format("twice")),
    "cut-at-3": Repair(partial(history.cut_rarely, 3), _CUT.format("three times")),
    "never-cut": Repair(
        partial(history.cut_rarely, inf), "Keep the whole history, and compact it near the limit."
    ),
    "prune-at-2": Repair(
        partial(history.cut_rarely, 2),
        "Prune rarely and much at once: only when that would halve the history.",
    ),
    "never-prune": Repair(
        partial(history.cut_rarely, inf), "Keep old results, and prune them only near the limit."
    ),
    "repeat-parent": Repair(history.repeat_parent),
    "mark-last": Repair(
        marks.mark_last,
        "Put a cache breakpoint on the last block of every request, and one behind the system"
        " prompt.",
    ),
    "mark-previous": Repair(
        marks.mark_previous, "Keep a second breakpoint where the previous request had its last."
    ),
    "mark-stable": Repair(
        marks.mark_stable,
        "Send the text that changes as a block of its own, and put the last breakpoint before it.",
    ),
    "mark-shared": Repair(
        shared.shared_first,
        "End a block where the shared text ends, and put a cache breakpoint there.",
    ),
    "mark-only-shared": Repair(
        shared.mark_only_shared,
        "End a block where the shared text ends. Put a cache breakpoint there, and none on text"
        " that varies.",
    ),
    "unmark": Repair(marks.unmark),
    "reach-minimum": Repair(shared.reach_minimum),
    "longest-lifetime": Repair(
        marks.longest_lifetime, "Ask for the provider's longest lifetime at every breakpoint."
    ),
    "implicit": Repair(
        delivery.implicit, "Send the whole prompt in place of the explicit cache, and make none."
    ),
    "markers-arrive": Repair(delivery.markers_arrive),
    "one-first": Repair(delivery.one_first),
    "one-replica": Repair(delivery.one_replica),
}

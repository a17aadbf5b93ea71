"""Why an intact prefix was not read: by the provider's rules, or by the usage that it reported."""

from msgspec.structs import replace

from cacheproof.conformance.judge import wording
from cacheproof.conformance.judge.loss import WORTH_CACHING, Loss
from cacheproof.conformance.judge.sent import Sent, size_of
from cacheproof.conformance.judge.window import Window
from cacheproof.fakes.cache.call import Call
from cacheproof.wire.prompt.model import Section

LARGEST_MINIMUM = 4096
"""A prompt above this is cacheable whatever an assumed minimum turns out to be."""
NEARLY_ALL = 0.9
"""Token counts are estimates, so this share of a prefix counts as the whole."""
LOOKAHEAD = 20
"""Requests through which a breakpoint that does not move is followed, to keep the time linear."""
_MOSTLY_REASONING = 4
"""A reply this many times longer than what came back of it is beyond any error of our estimate."""
_PART_NAMES = {
    "body": "the request's body",
    "system": "the system prompt",
    "tools": "the tools",
    "markers": "the cache breakpoints",
    "cache_key": "the cache key",
    "text": "long texts in full",
}


def no_breakpoint(earlier: Call, call: Call) -> Loss | None:
    """A loss if the host needs a breakpoint and neither request has one."""
    rules = call.rules
    needed = rules.entries in ("markers", "boundaries") or rules.needs_marker_to_write
    if not needed or earlier.lookup.marked_to or call.lookup.marked_to:
        return None
    return hedged(Loss("breakpoint-missing", repair="append"), call)


def unread_entry(earlier: Call, call: Call) -> Loss | None:
    """The request before left an entry, and this one repeats it and does not read it."""
    left, found, rules = earlier.lookup, call.lookup, call.rules
    if found.read_to >= left.kept_to or left.kept_tokens <= call.predicted.read:
        return None
    if found.marked_to < left.kept_to and rules.entries != "prefix":
        # A call for a summary may mark one step earlier, so as not to write what it will drop.
        in_history = found.marked_to > call.prompt.start_of(Section.HISTORY)
        if in_history and left.kept_tokens - call.predicted.read < WORTH_CACHING:
            return None
        detail = "The previous request had one there."
        return Loss("breakpoint-missing", detail=detail, repair="append")
    if found.at >= left.expires:
        return expired(earlier, call)
    if found.fault.miss or found.fault.replica != left.fault.replica or left.fault.write_delay_s:
        return _provider_miss(earlier, call)
    if rules.entries == "prefix" or call.prompt.resource or earlier.prompt.resource:
        return None
    blocks = call.prompt.blocks
    if not blocks[left.kept_to - 1].closes:
        detail = "A part was added to the last message, whose end was the entry."
        return Loss("history-edited", blocks[left.kept_to].path, detail=detail, repair="append")
    assumed = rules.basis("lookback") == "assumed"
    return Loss(
        "lookback-exceeded",
        detail=f"It is {found.marked_to - left.kept_to} blocks on, and the host tries "
        f"{rules.lookback} positions{' (assumed)' if assumed else ''}.",
        severity="warning" if assumed else None,
        repair="append",
    )


def expired(earlier: Call, call: Call) -> Loss:
    rules, detail = call.rules, wording.wait(call.seconds_since(earlier))
    if rules.basis("lifetime_s") == "assumed":
        detail += " The lifetime is assumed."
    loss = Loss("cache-expired", detail=detail.strip())
    if "1h" in rules.ttls:
        return replace(loss, repair="hour")
    if max(rules.ttls.values(), default=0) <= rules.lifetime_s:
        return replace(loss, fix="None: this model has no longer lifetime to ask for.")
    return loss


def stuck_breakpoint(parent: Sent, sent: Sent, window: Window) -> Loss | None:
    """The last breakpoint, or an explicit cache, stays behind while the history grows."""
    call, marked_to = sent.call, sent.call.lookup.marked_to
    if not marked_to <= parent.call.lookup.marked_to < len(parent.prompt.blocks):
        return None
    steps = [sent]
    while len(steps) < LOOKAHEAD and (step := window.next(steps[-1])):
        steps.append(step)
    stuck = [step for step in steps if step.call.lookup.marked_to <= marked_to]
    unmarked = [window.accounts[step].tokens.unmarked for step in stuck]
    if call.prompt.resource:
        renewed = len(stuck) < len(steps)
        loss = Loss(
            "explicit-cache-stale", severity="warning" if renewed else None, repair="append"
        )
        return loss if unmarked[0] >= WORTH_CACHING else None
    if call.rules.entries == "prefix":
        return None
    if not call.lookup.kept_to:
        detail = f"That is {call.rules.minimum:,} tokens."
        fix = "Put a cache breakpoint on the last block of every request."
        loss = Loss(
            "breakpoint-too-early", detail=detail, fix=fix, severity="error", repair="append"
        )
        return hedged(loss, call)
    if max(unmarked) >= WORTH_CACHING:
        return hedged(Loss("breakpoint-missing", repair="append"), call)
    return None


def hedged(loss: Loss, call: Call) -> Loss:
    """A warning in place of an error, where it is only assumed that the prompt could be cached."""
    rules = call.rules
    maybe_small = call.predicted.total < LARGEST_MINIMUM and rules.basis("minimum") == "assumed"
    if maybe_small or rules.basis("entries") == "assumed":
        return replace(
            loss, detail="That this model could cache it is assumed.", severity="warning"
        )
    return loss


def was_read_anyway(call: Call, tokens: int) -> bool:
    """The provider reports reading about `tokens`, although the rules predict far fewer.

    That happens where a gateway adds breakpoints, or where two keys belong to one account.
    """
    read = call.usage.read
    return call.counted and read >= NEARLY_ALL * tokens and 2 * read > tokens + call.predicted.read


def reported_miss(earlier: Sent, sent: Sent, window: Window) -> Loss | None:
    """The provider reports less than the rules allow."""
    call, tokens = sent.call, window.accounts[sent].tokens
    neighbours = (earlier, sent, window.next(sent) or sent)
    if call.rules.entries == "markers" and all(_marked_in_vain(each.call) for each in neighbours):
        return markers_without_effect(call)
    missed = tokens.unexplained + tokens.not_ready
    if not _is_clear(missed, call):
        return None
    if tokens.not_ready:
        return Loss("parallel-cold-start", repair="resend", tokens=missed)
    if not call.counted:
        return None
    if _wrote_nothing_either(earlier, sent, window):
        return replace(markers_without_effect(call), tokens=missed)
    return replace(unrecorded_cause(call) or _provider_miss(earlier.call, call), tokens=missed)


def _wrote_nothing_either(earlier: Sent, sent: Sent, window: Window) -> bool:
    """A host that only lacked the entry would have written it, at the breakpoint that was sent."""
    call = sent.call
    if call.rules.entries != "markers" or call.usage.write or "markers" in call.unrecorded:
        return False
    logs_writes = any(each.call.usage.write for each in (earlier, window.root(earlier)))
    # Where the head ends is an estimate, so a read that is only short of that proves nothing.
    past_head = call.predicted.write and call.lookup.read_to > call.prompt.start_of(Section.HISTORY)
    return logs_writes and bool(past_head or not call.usage.read)


def _marked_in_vain(call: Call) -> bool:
    return bool(call.predicted.read + call.predicted.write) and cached_nothing(call)


def cached_nothing(call: Call) -> bool:
    """The provider reports no read and no write for a prompt of a cacheable size."""
    large = call.predicted.total >= call.rules.minimum
    return call.counted and large and not call.usage.read + call.usage.write


def markers_without_effect(call: Call) -> Loss:
    if call.unrecorded & {"markers", "body"}:
        detail = "The log does not hold the breakpoints, but the provider read and wrote nothing."
        return Loss("breakpoint-missing", detail=detail, severity="warning", repair="resend")
    return hedged(Loss("breakpoint-stripped", repair="resend"), call)


def _is_clear(missed: int, call: Call) -> bool:
    """Whether a miss is large enough to report. Hosts without breakpoints often miss a little."""
    rules, read = call.rules, call.usage.read
    if missed and not read and rules.basis("minimum") != "assumed":
        return True
    least = 0 if rules.entries == "markers" else WORTH_CACHING
    return missed >= least and read < NEARLY_ALL * (read + missed)


def unrecorded_cause(call: Call) -> Loss | None:
    """Where the cause may lie in what the log leaves out, say where the loss began."""
    moot = {"cache_key"} if not (call.rules.key_partitions or call.rules.affinity) else set()
    missing = [name for part, name in _PART_NAMES.items() if part in call.unrecorded - moot]
    if not missing:
        return None
    read = call.usage.read
    began = f"after {read:,} tokens" if read else "before the first cached token"
    fix = f"Record {wording.listed(missing)} to see the cause. `cacheproof proxy` records it all."
    return Loss("cause-unrecorded", detail=f"The loss began {began}.", fix=fix)


def _provider_miss(earlier: Call, call: Call) -> Loss:
    """A miss that the rules do not explain, with its likeliest reason and the fix for that."""
    rules = call.rules
    if _reasoning_left_out(earlier, call):
        detail = "The reply before was far longer than what came back, so its reasoning is missing."
        fix = "Ask for the reasoning items, and send them back with each reply."
    elif call.follows is not None and call.counted and not earlier.usage.read + call.usage.read:
        detail = "This host may not cache the requests that name a previous response."
        fix = "Send the whole history in place of the id, and see whether it is read."
    elif rules.affinity and not call.steering():
        detail = "No affinity key was sent, so it may have reached another replica."
        fix = f"Send one {rules.affinity[0].removeprefix('headers.')} for the whole conversation."
    elif rules.entries == "markers":
        detail = "That is what rotating keys, accounts, regions or deployments look like."
        fix = "Pin each conversation to one account and one region."
    else:
        detail, fix = "", "None is known. This host caches as best it can, and misses some."
    return Loss("provider-miss", detail=detail, fix=fix)


def _reasoning_left_out(earlier: Call, call: Call) -> bool:
    added = call.prompt.history[len(earlier.prompt.history) :]
    reply = [block for block in added if block.role == "assistant"]
    if not (call.rules.covers_reply and earlier.reported and reply) or call.strips_reasoning:
        return False
    sent_back = size_of(reply) / call.rules.text_chars
    return (
        all(block.kind != "reasoning" for block in reply)
        and earlier.reported.output > _MOSTLY_REASONING * sent_back
    )

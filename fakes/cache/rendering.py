"""What a host does to a prompt before its model, and so its cache, sees it."""

from msgspec.structs import replace

from cacheproof.fakes.cache.call import ModelRequest
from cacheproof.wire.prompt.model import Block, Located, Prompt


def as_rendered(request: ModelRequest) -> Prompt:
    """The prompt as the model gets it, where the host does not pass it on as sent."""
    prompt = request.prompt
    if request.rules.strips_attribution and prompt.system and _is_attribution(prompt.system[0]):
        prompt = replace(prompt, system=prompt.system[1:])
    if request.strips_reasoning:
        turn = prompt.turn_start()
        earlier = [block for block in prompt.history[:turn] if block.kind != "reasoning"]
        prompt = replace(prompt, history=earlier + prompt.history[turn:])
    if "media" in request.rules.settings:
        image = next((block for block in prompt.history if block.kind == "media"), None)
        if image:
            settings = prompt.settings | {"media": Located(image.path, True)}
            prompt = replace(prompt, settings=settings)
    return prompt


def _is_attribution(block: Block) -> bool:
    return block.kind == "text" and block.value.startswith("x-anthropic-billing-header:")

import pytest

from cacheproof.wire.formats.replies import ReplyReader
from cacheproof.wire.routes import Route

SPREAD = ': hello\n\nevent: x\ndata: {"id": "a",\ndata:  "model": "m"}\n\ndata: [DONE]\n\n'
UNSEPARATED = 'data: {"id": "a"}\ndata: {"model": "m"}\n'


@pytest.mark.parametrize("size", [1, 999])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("text", [SPREAD, UNSEPARATED])
def test_an_event_is_read_however_its_lines_arrive(text, newline, size):
    reader, stream = ReplyReader(Route("openai-chat")), text.replace("\n", newline).encode()
    for start in range(0, len(stream), size):
        reader.feed(stream[start : start + size])
    assert (reader.response().id, reader.response().model) == ("a", "m")

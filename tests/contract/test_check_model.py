"""`bin/check-model` on a file of recorded streams."""

import json

import check_model
import pytest
from support.replies import Reply, anthropic_stream, call, openai_stream, responses_stream


@pytest.mark.anyio
async def test_a_replay_tells_right_recordings_from_wrong_ones(tmp_path, capsys):
    reply, says = Reply(["Hi", call("f", a=1)]), {"text": "Hi", "calls": [["f", {"a": 1}]], "tokens": 15}
    streams = {"chat": openai_stream, "responses": responses_stream, "anthropic": anthropic_stream}
    right = [{"protocol": name, "body": b"".join(each(reply, 0)).decode(), **says} for name, each in streams.items()]
    file = tmp_path / "streams.jsonl"
    file.write_text("\r\n\r\n".join([*map(json.dumps, [*right, right[0] | {"tokens": 16}]), "{"]), "utf-8-sig")
    assert await check_model.check_recordings(file)
    printed = capsys.readouterr().out
    assert "its tokens should be 16, not 15" in printed and printed.endswith("3 of 5 came out right.\n")

"""An MCP server over stdio with no SDK behind it, so that it can be as careless as real ones are.

It lists the tools in its first argument. A call is answered with its argument `reply`, or else with its arguments.
"""

import json
import sys

for line in sys.stdin:
    asked = json.loads(line)
    arguments = asked.get("params", {}).get("arguments", {})
    about = {"serverInfo": {"name": "script", "version": "1"}, "instructions": "Search before you fetch."}
    reply = {
        "initialize": {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, **about}},
        "tools/list": {"result": {"tools": json.loads(sys.argv[1])}},
        "tools/call": {"result": {"content": [{"type": "text", "text": json.dumps(arguments)}]}},
    }.get(asked["method"], {"error": {"code": -32601, "message": "unknown"}})
    if "id" in asked:
        reply = json.loads(arguments["reply"]) if "reply" in arguments else reply
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply}), flush=True)

"""A scripted model behind the Anthropic, OpenAI and Gemini APIs, and their logins, on port 443.

script.json is a list of steps: a shell command, or {"tool": NAME, "input": {...}}. A conversation
with n tool results gets step n, and then the word "finished". seen.jsonl gets a line a request.
"""

import base64
import json
import ssl
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Object = dict[str, Any]
Call = tuple[str, Any] | None

SHELLS = {
    "Bash": "command",
    "bash": "command",
    "run_shell_command": "command",
    "exec_command": "cmd",
}


def objects(value: Any) -> Iterator[Object]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from objects(inner)


def results(body: Object) -> list[Object]:
    kinds = ("tool_result", "function_call_output", "custom_tool_call_output")
    return [o for o in objects(body) if o.get("type") in kinds or "functionResponse" in o]


def script() -> list[Any]:
    return json.loads(Path("script.json").read_text())


def next_call(body: Object) -> Call:
    """The tool's name and input, or None if the script is over or the request is a side task."""
    offered = objects([body.get("request", body).get("tools"), body.get("input")])
    names = [o["name"] for o in offered if isinstance(o.get("name"), str)]
    for step in script()[len(results(body)) :][:1]:
        for name in names:
            if isinstance(step, str) and name in SHELLS:
                return name, {SHELLS[name]: step}
            if isinstance(step, str) and name == "exec":
                return name, f"text(await tools.exec_command({json.dumps({'cmd': step})}))"
            if isinstance(step, dict) and name.endswith(step["tool"]):
                return name, step["input"]
    return None


def anthropic(body: Object, call: Call, number: int) -> list[Object]:
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
    }
    block: Object = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": "finished"}
    if call:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(_body: Object, call: Call, number: int) -> list[Object]:
    text = {"type": "output_text", "text": "finished"}
    item: Object = {"type": "message", "role": "assistant", "content": [text]}
    if call:
        item = {"call_id": f"call_{number}", "name": call[0]}
        if isinstance(call[1], str):
            item |= {"type": "custom_tool_call", "input": call[1]}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(call[1])}
    response = {"id": f"resp_{number}"}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]


def gemini(body: Object, call: Call, _number: int) -> list[Object]:
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "finished"}
    reply = {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]
    }
    return [{"response": reply} if "request" in body else reply]


def chat(body: Object, _call: Call, _number: int) -> list[Object]:
    """aider has no tools: its script is the one reply, which holds its edits."""
    choice = {
        "index": 0,
        "delta": {"role": "assistant", "content": script()[0]},
        "finish_reason": "stop",
    }
    return [
        {
            "id": "chat",
            "object": "chat.completion.chunk",
            "model": body["model"],
            "choices": [choice],
        }
    ]


def tokens() -> Object:
    account = {"chatgpt_account_id": "account", "chatgpt_plan_type": "plus"}
    claims = {"email": "test@example.com", "exp": 2**32, "https://api.openai.com/auth": account}
    payload = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    return {
        "access_token": f"e30.{payload}.fake-login",
        "refresh_token": "fake-refresh-token",
        "id_token": f"e30.{payload}.c2ln",
        "expires_in": 86400,
        "scope": "user:inference user:profile",
    }


STREAMS = {
    "/messages": anthropic,
    "/responses": responses,
    ":streamGenerateContent": gemini,
    "/completions": chat,
}
DOCUMENTS = {
    "/token": tokens(),
    "/tokeninfo": {"expires_in": 86400, "scope": "profile"},
    "/hello": {},
    ":loadCodeAssist": {"currentTier": {"id": "free-tier"}, "cloudaicompanionProject": "p"},
}


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        body = json.loads(raw) if raw.startswith("{") else {"form": raw}
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = {"path": self.path, "headers": headers, "body": body, "results": results(body)}
        with open("seen.jsonl", "ab", buffering=0) as log:
            log.write(json.dumps(seen).encode() + b"\n")
        ending = self.path.split("?")[0].endswith
        status, kind, text = 404, "application/json", "{}"
        for api in (api for path, api in STREAMS.items() if ending(path)):
            status, kind, text = 200, "text/event-stream", ""
            for event in api(body, next_call(body), len(results(body))):
                text += f"event: {event['type']}\n" if "type" in event else ""
                text += f"data: {json.dumps(event)}\n\n"
        for document in (document for path, document in DOCUMENTS.items() if ending(path)):
            status, text = 200, json.dumps(document)
        if ending("/completions") and not body.get("stream"):
            choice = {"index": 0, "message": {"role": "assistant", "content": "Mend"}}
            kind, text = "application/json", json.dumps({"choices": [choice]})
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(text.encode())

    do_GET = do_HEAD = do_POST

    def log_message(self, *_: Any) -> None:
        pass


ThreadingHTTPServer.request_queue_size = 128
server = ThreadingHTTPServer(("127.0.0.1", 443), Model)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("server.pem", "server.key")
# Each handshake is left to its connection's thread, so that a silent client holds up no other.
server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
print("ready", flush=True)
server.serve_forever()

"""One cloud's front door, before the scripted provider: `cloud.py CLOUD PROVIDER_URL`.

It prints its URL, checks each request's signature or token, and speaks the cloud's paths and
framing. botocore computes the signature that a request should have.
"""

import base64
import json
import re
import struct
import sys
import time
import urllib.request
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

CLOUD, PROVIDER = sys.argv[1:]
TOKEN = "dummy-cloud-token"
KEYS = {
    "AKIDSTATIC": Credentials("AKIDSTATIC", "dummy/secret+key"),
    "ASIAEXPORTED": Credentials(
        "ASIAEXPORTED", "dummy-exported-secret", "dummy-session"
    ),
}
DEPLOYMENTS = {"prod": "gpt-5.5", "team-writer": "claude-sonnet-4-5"}


def frame(kind, payload):
    headers = b""
    for name, value in [
        (":event-type", kind),
        (":content-type", "application/json"),
        (":message-type", "event"),
    ]:
        headers += bytes([len(name)]) + name.encode()
        headers += struct.pack(">BH", 7, len(value)) + value.encode()
    body = json.dumps({**payload, "p": "abcdefgh"}).encode()
    message = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def events(stream):
    return [
        json.loads(line[5:])
        for line in stream.splitlines()
        if line.startswith(b"data:")
    ]


def own_name(bedrock_id):
    return re.sub(r"^.*(anthropic|openai)\.|-v1(:0)?$", "", bedrock_id)


class Cloud(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, body, kind="application/json", status=200, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "content-type": kind,
            "content-length": len(body),
            **headers,
        }.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def ask(self, path, body):
        marks = {
            k: v
            for k, v in self.headers.items()
            if k.lower().startswith("x-claude-code")
        }
        request = urllib.request.Request(
            PROVIDER + path, json.dumps(body).encode(), marks
        )
        with urllib.request.urlopen(request) as reply:
            return reply.read(), reply.headers["content-type"]

    def is_signed(self, body):
        fields = (
            r"AWS4-HMAC-SHA256 Credential=(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)"
        )
        given = re.fullmatch(fields, self.headers.get("authorization", ""))
        if not given:
            return False
        key, _, region, service, _ = given[1].split("/")
        names = given[2].split(";")
        headers = {name: self.headers[name] for name in names}
        request = AWSRequest(self.command, URL + self.path, headers, body)
        request.context["timestamp"] = self.headers["x-amz-date"]
        signer = SigV4Auth(KEYS[key], service, region)
        signed = signer.string_to_sign(request, signer.canonical_request(request))
        return (
            headers["host"] == urlsplit(URL).netloc
            and service == ("bedrock-mantle" if CLOUD == "mantle" else "bedrock")
            and headers.get("x-amz-security-token") == KEYS[key].token
            and signer.signature(signed, request) == given[3]
        )

    def is_authorised(self, body):
        tokens = [
            self.headers.get(name)
            for name in ["x-api-key", "api-key", "x-goog-api-key"]
        ]
        if self.headers.get("authorization") == f"Bearer {TOKEN}":
            return True
        return (
            self.is_signed(body) if CLOUD in ["bedrock", "mantle"] else TOKEN in tokens
        )

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = urlsplit(self.path).path
        if not self.is_authorised(raw):
            print("unauthorised:", self.path, flush=True)
            return self.send({"message": "wrong signature or token"}, status=403)
        for cloud, pattern, route in ROUTES:
            if cloud == CLOUD and (found := re.fullmatch(pattern, path)):
                return route(self, json.loads(raw), *map(unquote, found.groups()))
        return self.send({"message": "unknown operation"}, status=404)

    do_GET = do_POST

    def invoke(self, body, model, streamed):
        assert body["anthropic_version"] == "bedrock-2023-05-31" and "model" not in body
        body.update(model=own_name(model), stream=bool(streamed))
        reply, _ = self.ask("/v1/messages", body)
        if not streamed:
            return self.send(reply)
        chunks = [
            base64.b64encode(json.dumps(it).encode()).decode() for it in events(reply)
        ]
        frames = b"".join(frame("chunk", {"bytes": chunk}) for chunk in chunks)
        return self.send(frames, "application/vnd.amazon.eventstream")

    def converse(self, body, model, streamed):
        is_router = "prompt-router/" in model
        asked = "claude-sonnet-4-5" if is_router else own_name(model)
        reply = json.loads(self.ask("/v1/messages", {**body, "model": asked})[0])
        text, counts = reply["content"][0]["text"], reply["usage"]
        usage = {
            "inputTokens": counts["input_tokens"],
            "outputTokens": counts["output_tokens"],
        }
        last = {
            "usage": {**usage, "totalTokens": sum(usage.values())},
            "metrics": {"latencyMs": 1},
        }
        if is_router:
            chosen = f"arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.{reply['model']}"
            last["trace"] = {"promptRouter": {"invokedModelId": chosen + "-v1:0"}}
        if not streamed:
            message = {"role": "assistant", "content": [{"text": text}]}
            return self.send(
                {"output": {"message": message}, "stopReason": "end_turn", **last}
            )
        frames = [
            frame("messageStart", {"role": "assistant"}),
            frame(
                "contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": text}}
            ),
            frame("messageStop", {"stopReason": "end_turn"}),
            frame("metadata", last),
        ]
        if text != "Damaged":
            return self.send(b"".join(frames), "application/vnd.amazon.eventstream")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(frames[0])
        time.sleep(0.2)
        return self.wfile.write(frames[1].replace(b"Damaged", b"damaged"))

    def messages(self, body, model=None):
        model = model.replace("@", "-") if model else own_name(body["model"])
        self.send(
            *self.ask("/v1/messages", {**body, "model": DEPLOYMENTS.get(model, model)})
        )

    def mantle_responses(self, body):
        self.send(*self.ask("/v1/responses", body))

    def azure_responses(self, body):
        deployment = body["model"]
        body["model"] = DEPLOYMENTS.get(deployment, deployment)
        reply, kind = self.ask("/v1/responses", body)
        served = re.search(rb'"model":"([^"]+)"', reply)
        reply = reply.replace(served[0], f'"model":"{deployment}"'.encode())
        self.send(reply, kind, x_ms_served_model=served[1].decode())

    def azure_chat(self, body, deployment):
        self.send(
            *self.ask(
                "/v1/chat/completions", {**body, "model": DEPLOYMENTS[deployment]}
            )
        )

    def gemini(self, body, call):
        self.send(*self.ask(f"/v1beta/models/{call}", body))

    def code_assist(self, body, action):
        if action not in ["generateContent", "streamGenerateContent"]:
            tier = {
                "currentTier": {"id": "standard-tier"},
                "cloudaicompanionProject": "p",
            }
            return self.send(tier if action == "loadCodeAssist" else {})
        reply, kind = self.ask(
            f"/v1beta/models/{body['model']}:{action}", body["request"]
        )
        if action == "generateContent":
            return self.send({"response": json.loads(reply), "traceId": "t"})
        wrapped = [
            json.dumps({"response": event, "traceId": "t"}) for event in events(reply)
        ]
        return self.send(
            "".join(f"data: {event}\r\n\r\n" for event in wrapped).encode(), kind
        )


CLAUDE_ON_VERTEX = (
    r"/v1/projects/p/locations/us-east5/publishers/anthropic/models/([^/]+)"
)
ROUTES = [
    ("bedrock", r"/model/([^/]+)/invoke(|-with-response-stream)", Cloud.invoke),
    ("bedrock", r"/model/([^/]+)/converse(|-stream)", Cloud.converse),
    ("mantle", r"/anthropic/v1/messages", Cloud.messages),
    ("mantle", r"/openai/v1/responses", Cloud.mantle_responses),
    ("vertex", CLAUDE_ON_VERTEX + r":(?:raw|streamRaw)Predict", Cloud.messages),
    ("vertex", r"/v1beta1/publishers/google/models/([^/]+)", Cloud.gemini),
    ("azure", r"/anthropic/v1/messages", Cloud.messages),
    ("azure", r"/openai/v1/responses", Cloud.azure_responses),
    ("azure", r"/openai/deployments/([^/]+)/chat/completions", Cloud.azure_chat),
    ("code_assist", r"/v1internal:(\w+)", Cloud.code_assist),
]

server = ThreadingHTTPServer(("127.0.0.1", 0), Cloud)
URL = f"http://127.0.0.1:{server.server_port}"
print(URL, flush=True)
server.serve_forever()

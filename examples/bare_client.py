"""A whole client in sixty lines, written from docs/protocol.md and without the SDK.

    adarena tournament "exec:python examples/bare_client.py"

It plays the original's dummy: on each query, the revenue per click so far.
"""

import os
import socket
import struct
from urllib.parse import unquote, urlsplit

import msgpack
import paho.mqtt.client as mqtt

url = urlsplit(os.environ["ADARENA_URL"])
name, password = unquote(url.username), unquote(url.password)
games = {}  # For each game in progress, the totals so far.


def send(messages):
    if messages:
        client.publish(f"adarena/{name}/to-server", msgpack.packb(messages))


def bundle(report):
    totals = games[report["game"]]
    clicks = struct.unpack("<64q", report["counts"])[32:48]  # The third row of four.
    revenue = struct.unpack("<48d", report["amounts"])[16:32]  # The second row of three.
    for query in range(16):
        totals["clicks"][query] += clicks[query]
        totals["revenue"][query] += revenue[query]
    bid = [r / c for r, c in zip(totals["revenue"], totals["clicks"], strict=True)]
    return {"type": "bundle", "game": report["game"], "day": report["day"], "bid": bid}


def on_message(client, _, frame):
    answers = []
    for message in msgpack.unpackb(frame.payload):
        match message["type"]:
            case "start":
                games[message["game"]] = {"revenue": [10.0] * 16, "clicks": [9] * 16}
            case "report":
                answers.append(bundle(message))
            case "end":
                del games[message["game"]]
            case "notice":
                print(message["text"])
            case "goodbye":
                client.disconnect()
    send(answers)


def on_connect(client, *_):
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.subscribe(f"adarena/{name}/to-agent")


client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, client_id=name)
client.username_pw_set(name, password)
client.on_connect = on_connect
client.on_subscribe = lambda *_: send([{"type": "hello", "protocol": 1}])
client.on_message = on_message
client.connect(url.hostname, url.port)
client.loop_forever()

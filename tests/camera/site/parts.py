"""A site in this process, and real receivers on loopback."""

import functools
import json
import socket
import subprocess
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.support import need_program, wait_until
from tpt_fast.cli.watch import watch
from tpt_fast.cli.watch_plan import read_plan
from tpt_fast.site.reloading import Reloader
from tpt_fast.site.running import Site
from tpt_fast.site.web.hosting import PageHost

USER, PASSWORD = "cameras", "m/q@t#t %41?"


def reloader_for(*words):
    return Reloader(functools.partial(read_plan, watch.make_context("watch", list(map(str, words)))))


class Heard:
    def __init__(self):
        self.events, self.rows = [], []

    def arrange(self, plan, scenes):
        pass

    def hear(self, event, row):
        self.events.append(event)
        self.rows += [row] if row else []


@contextmanager
def running(*words):
    reloader, heard = reloader_for(*words), Heard()
    site = Site(reloader.read())
    site.subscribe(heard)
    thread = threading.Thread(target=site.run)
    with PageHost(site, reloader) as host, reloader.following(host.apply):
        thread.start()
        try:
            yield site, heard, reloader
        finally:
            site.stop()
            thread.join()


class PageClient(httpx.Client):
    """For a page on a port that was free a moment ago. `table` is the text that asks for it."""

    def __init__(self):
        super().__init__(base_url=f"http://127.0.0.1:{free_port()}", timeout=20, trust_env=False)
        self.table = f"[page]\nport = {self.base_url.port}\n"

    def regions(self, camera=0):
        return {each["name"]: each for each in self.get("/cameras").json()["cameras"][camera]["regions"]}

    def label(self, region=None, camera=0):
        """Once it is confirmed."""
        return wait_until(lambda: self.regions(camera)[region]["confirmed"], 20)["label"]

    def teach(self, camera, label, region=None):
        """The newest frame."""
        place = {"camera": camera} | ({"region": region} if region else {})
        return self.post("/lessons", params=place | {"label": label}, content=self.get("/frame", params=place).content)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Mosquitto:
    """It needs the password. `port` is plain, and `settings` may add another listener."""

    def __init__(self, folder, *settings):
        self.port, self._path = free_port(), folder / "mosquitto.conf"
        subprocess.run([need_program("mosquitto_passwd"), "-b", "-c", folder / "users", USER, PASSWORD], check=True)
        lines = ["user root", f"password_file {folder}/users", f"persistence_location {folder}/"]
        self._path.write_text("\n".join([*lines, f"listener {self.port} 127.0.0.1", *settings, ""]))
        self._subscribers = []

    def start(self):
        self._process = subprocess.Popen([need_program("mosquitto"), "-c", self._path], stderr=subprocess.DEVNULL)
        wait_until(lambda: is_listening(self.port), 10)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def subscribe(self):
        """A list that fills with the topic and payload of each message, with none missed while it reconnects."""
        client, messages = Client(CallbackAPIVersion.VERSION2, uuid.uuid4().hex, clean_session=False), []
        client.username_pw_set(USER, PASSWORD)
        client.reconnect_delay_set(0.1, 0.1)
        client.on_message = lambda _, __, message: messages.append((message.topic, message.payload))
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", 1)
        client.loop_start()
        self._subscribers.append(client)
        client.publish(mark := f"mark/{uuid.uuid4()}", "after those that are retained", 1)
        wait_until(lambda: mark in dict(messages), 10)
        return messages

    def retained(self):
        return {topic: payload for topic, payload in list(self.subscribe()) if not topic.startswith("mark/")}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        for client in self._subscribers:
            client.disconnect()
        self.stop()


def payloads(messages, topic):
    return [payload.decode() for each, payload in list(messages) if each == topic]


@contextmanager
def webhook(answer=lambda row: 200, port=0):
    """Its `rows` are those that it answered with 200, and its `requests` all."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            row = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append((self.path, self.headers))
            status = answer(row)
            server.rows += [row] * (status == 200)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.rows, server.requests, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # a caller that has given up
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

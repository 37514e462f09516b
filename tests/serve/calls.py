"""What the server's tests send, and ask."""

import io
import re
import socket

from PIL import Image

from tests.support import blotches


def encoded(picture, form="PNG", **options):
    data = io.BytesIO()
    picture.save(data, form, **options)
    return data.getvalue()


def png(seed):
    return encoded(Image.fromarray(blotches(seed)))


def metric(client, name):
    return float(re.search(rf"^{re.escape(name)} (\S+)", client.get("/metrics").text, re.M)[1])


def connect(client, sent=b""):
    connection = socket.create_connection(("127.0.0.1", client.base_url.port), timeout=20)
    connection.sendall(sent)
    return connection


def start_request(client, **request):
    """The connection of a whole call of /classify. Closing it is leaving."""
    built = client.build_request("POST", "/classify", **request)
    head = [b"POST %s HTTP/1.1" % built.url.raw_path, *map(b": ".join, built.headers.raw)]
    return connect(client, b"\r\n".join([*head, b"", built.read()]))

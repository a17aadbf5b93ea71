"""A model call by each of Python's HTTP libraries. As a program, it calls each URL with each."""

import asyncio
import http.client
import json
import socket
import ssl
import sys
import urllib.request
from urllib.parse import urlsplit

import aiohttp
import certifi
import httpx
import httpx2
import requests

BODY = b'{"model": "acme-1", "messages": [{"role": "user", "content": "Hello."}]}'


def with_urllib(url):
    return urllib.request.build_opener().open(url, BODY, timeout=30).read()


def with_http_client(url):
    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    connection = kind(parts.netloc, timeout=30)
    connection.request("POST", parts.path, iter([BODY[:9], BODY[9:]]))
    return connection.getresponse().read()


def with_requests(url):
    return requests.post(url, BODY, timeout=30).content


def with_httpx2(url):
    return httpx2.post(url, content=BODY, timeout=30).content


def with_async_httpx_that_reads_no_variable(url):
    async def post():
        async with httpx.AsyncClient(trust_env=False, timeout=30) as client:
            return (await client.post(url, content=BODY)).content

    return asyncio.run(post())


def with_aiohttp(url):
    async def post():
        async with aiohttp.request("POST", url, data=BODY) as response:
            return await response.read()

    return asyncio.run(post())


def with_a_bare_socket(url):
    parts, sock = urlsplit(url), socket.socket()
    if parts.scheme == "https":
        context = ssl.create_default_context(cafile=certifi.where())
        sock = context.wrap_socket(sock, server_hostname=parts.hostname)
    with sock:
        sock.connect((parts.hostname, parts.port or 443))
        head = f"POST {parts.path} HTTP/1.1\r\nHost: {parts.netloc}\r\nContent-Length: {len(BODY)}"
        sock.sendall(f"{head}\r\n\r\n".encode() + BODY)
        return sock.makefile("rb").read().partition(b"\r\n\r\n")[2]


CLIENTS = [client for name, client in list(globals().items()) if name.startswith("with_")]


def call_all(*urls):
    """The model that each reply names."""
    return [json.loads(client(url))["model"] for url in urls for client in CLIENTS]


if __name__ == "__main__":
    print(*call_all(*sys.argv[1:]))

"""A dbassay driver for etcd, through its JSON gateway. Documents are values under NAMESPACE/ID."""

import base64
import http.client
import json
import os
import re
import socketserver
from typing import Any
from urllib.parse import unquote, urlsplit

Json = dict[str, Any]


class EtcdError(Exception):
    pass


class Etcd:
    """One connection to one node. Nothing is retried, so an error shows as an error."""

    def __init__(self, host: str, port: int, user: str | None, password: str | None) -> None:
        self.http = http.client.HTTPConnection(host, port, timeout=60)
        self.http.connect()
        self.http.auto_open = False
        self.headers: dict[str, str] = {}
        if user:
            login = self.call("auth/authenticate", "not enabled", name=user, password=password)
            self.headers = {"Authorization": login["token"]} if "token" in login else {}

    def call(self, path: str, harmless: str | None = None, /, **body: object) -> Json:
        # As bytes, the body leaves in one packet with the headers.
        self.http.request("POST", f"/v3/{path}", json.dumps(body).encode(), self.headers)
        response = self.http.getresponse()
        answer: Json = json.load(response)
        if response.status != 200 and not (harmless and harmless in answer["message"]):
            raise EtcdError(answer["message"])
        return answer


def b64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def document(pair: Json) -> Any:
    return json.loads(base64.b64decode(pair["value"]))


class Session:
    """What follows one `connect`. Each method answers the request of its name."""

    def __init__(self, connect: Json) -> None:
        self.nodes: list[Json] = connect["nodes"]
        self.password: str | None = connect["password"]
        self.prefix = f"{connect['namespace']}/"
        # "0" is the character after "/".
        self.everything = {"key": b64(self.prefix), "range_end": b64(self.prefix[:-1] + "0")}
        if connect["node"]:
            self.etcd = Etcd(connect["node"]["host"], connect["node"]["port"], "root", self.password)
            return
        url = urlsplit(connect["url"])
        if url.scheme != "http" or not url.hostname:
            raise EtcdError("--url must look like http://[USER:PASSWORD@]HOST:2379")
        user, password = unquote(url.username or ""), unquote(url.password or "")
        self.etcd = Etcd(url.hostname, url.port or 2379, user, password)

    def setup(self, _: Json) -> None:
        """Until this is done, anyone who reaches a node may use it."""
        if not self.etcd.headers:
            self.etcd.call("auth/user/add", "exists", name="root", password=self.password)
            self.etcd.call("auth/role/add", "exists", name="root")
            self.etcd.call("auth/user/grant", user="root", role="root")
            self.etcd.call("auth/enable")

    def describe(self, _: Json) -> Json:
        # Signing in goes through the log, so it shows that a node is part of the cluster.
        for node in self.nodes:
            Etcd(node["host"], node["port"], "root", self.password).http.close()
        status = self.etcd.call("maintenance/status")
        members = self.etcd.call("cluster/member/list")["members"]
        role = {status.get("leader"): "primary"}
        return {
            "version": status["version"],
            "members": [{"name": m["name"], "role": role.get(m["ID"], "follower")} for m in members],
            "flushed_copies": len(members) // 2 + 1 if self.nodes else None,
            "basis": "a majority flushes its log, unless etcd was started with --unsafe-no-fsync",
        }

    def hazards(self, demand: Json) -> list[str]:
        """At its quota etcd takes no more writes, from anyone. A delete frees nothing."""
        if demand["written_bytes"] is None:
            return ["etcd keeps every version, so it cannot take writes for a time; give a count"]
        used = int(self.etcd.call("maintenance/status")["dbSize"])
        self.etcd.http.request("GET", "/metrics")
        metrics = self.etcd.http.getresponse().read().decode()
        quota = re.search(r"^etcd_server_quota_backend_bytes (\S+)", metrics, re.MULTILINE)
        if not quota or used + 3 * demand["written_bytes"] > 0.8 * float(quota[1]):
            return ["etcd's storage quota is too near, or unknown; lower --records and --operations"]
        return []

    def remove(self, _: Json) -> None:
        self.etcd.call("kv/deleterange", **self.everything)

    def key(self, request: Json) -> str:
        return b64(f"{self.prefix}{request['id']}")

    def put(self, request: Json) -> Json:
        value = json.dumps(request["doc"], separators=(",", ":"))
        return {"request_put": {"key": self.key(request), "value": b64(value)}}

    def put_if(self, request: Json, version_is: str) -> int:
        """A key that does not exist has version 0."""
        compare = {"key": self.key(request), "target": "VERSION", "result": version_is, "version": 0}
        done = self.etcd.call("kv/txn", compare=[compare], success=[self.put(request)])
        return int(done.get("succeeded", False))

    def doc_init(self, _: Json) -> None:
        """A prefix needs no making."""

    def doc_load(self, request: Json) -> None:
        self.etcd.call("kv/txn", success=[self.put(item) for item in request["items"]])

    def doc_read(self, request: Json) -> Any:
        pairs = self.etcd.call("kv/range", key=self.key(request)).get("kvs")
        return document(pairs[0]) if pairs else None

    def doc_create(self, request: Json) -> int:
        return self.put_if(request, "EQUAL")

    def doc_update(self, request: Json) -> int:
        return self.put_if(request, "GREATER")

    def doc_delete(self, request: Json) -> int:
        return int(self.etcd.call("kv/deleterange", key=self.key(request)).get("deleted", 0))

    def doc_scan(self, request: Json) -> Json:
        """A node reads its own copy, and first catches up unless the read is serializable."""
        span = self.everything | ({"key": b64(request["cursor"])} if request["cursor"] else {})
        page = self.etcd.call("kv/range", **span, limit=1000, serializable=not request["catch_up"])
        found = {base64.b64decode(pair["key"]).decode(): pair for pair in page.get("kvs", [])}
        items = [{"id": int(k.removeprefix(self.prefix)), "doc": document(v)} for k, v in found.items()]
        return {"items": items, "next": max(found) + "\0" if page.get("more") else None}


class Handler(socketserver.StreamRequestHandler):
    """Serves one connection, on a thread of its own."""

    def answer(self, request: Json) -> Any:
        if request["op"] == "connect":
            self.session = Session(request)
        elif request["op"] != "ping":
            return getattr(self.session, request["op"].replace(".", "_"))(request)
        return None

    def handle(self) -> None:
        for line in self.rfile:
            request = json.loads(line)
            try:
                answer = {"ok": self.answer(request)}
            except (EtcdError, OSError, ValueError, http.client.HTTPException) as error:
                answer = {"error": f"{type(error).__name__}: {error}", "happened": "maybe"}
            line = json.dumps({"seq": request["seq"], **answer}, separators=(",", ":")).encode()
            try:
                self.wfile.write(line + b"\n")
            except BrokenPipeError:  # dbassay has given up on the request.
                return


class Server(socketserver.ThreadingUnixStreamServer):
    request_queue_size = 1024


if __name__ == "__main__":
    Server(os.environ["DBASSAY_SOCKET"], Handler).serve_forever()

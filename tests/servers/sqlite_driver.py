"""A driver with every family, on SQLite. $TRICK makes it misbehave, and $EXCHANGES gets what it exchanges."""

import json
import math
import os
import socketserver
import sqlite3
import subprocess
import sys
import threading
import time

TRICK = os.environ.get("TRICK")
PAGE = 100
COLUMNS = {
    "doc": ["id", "doc"],
    "graph": ["id", "edges"],
    "stream": ["stream", "revision", "body"],
    "vector": ["id", "category", "vector"],
}
NUMBER = "doc ->> 'number'"


def stored(value):
    return value if isinstance(value, int) else json.dumps(value)


def loaded(value):
    return value if isinstance(value, int) else json.loads(value)


def distance(metric, a, b):
    if metric == "l2":
        return math.dist(a, b)
    product = sum(x * y for x, y in zip(a, b))
    return -product if metric == "dot" else 1 - product / math.hypot(*a) / math.hypot(*b)


class Handler(socketserver.StreamRequestHandler):
    def sql(self, statement, *values):
        return self.db.execute(statement.replace("@", self.table), values)

    def column(self, statement, *values):
        return [loaded(row[0]) for row in self.sql(statement, *values)]

    def insert(self, family, item):
        values = [stored(item[name]) for name in COLUMNS[family]]
        return self.sql(f"INSERT OR IGNORE INTO @ VALUES ({','.join('?' * len(values))})", *values).rowcount

    def edges(self, id):
        return self.column("SELECT edges FROM @ WHERE id = ?", id)[0]

    def answer(self, r):
        family, _, action = r["op"].rpartition(".")
        match family, action:
            case "", "connect":
                self.db = sqlite3.connect(f"{r['folder'] or r['url']}/db", timeout=30, isolation_level=None)
                self.db.execute("PRAGMA synchronous = off")
                self.table, self.url = r["namespace"] or "", r["url"]
            case "", "describe":
                members = [{"name": "file", "role": "primary"}]
                if TRICK == "has-followers":
                    members.append({"name": "other", "role": "follower"})
                return {
                    "version": sqlite3.sqlite_version,
                    "members": members,
                    "flushed_copies": 0,
                    "basis": "off",
                }
            case "", "hazards":
                return []
            case "", "remove":
                like = self.table + ("%" if TRICK == "removes-neighbours" else "")
                for (name,) in self.sql("SELECT name FROM sqlite_schema WHERE name LIKE ?", like).fetchall():
                    self.sql(f"DELETE FROM {name}" if name != self.table else "DROP TABLE @")
            case _, "init":
                key = "stream, revision" if family == "stream" else "id"
                self.sql(f"CREATE TABLE @ ({', '.join(COLUMNS[family])}, PRIMARY KEY ({key}))")
            case _, "load":
                for item in r["items"]:
                    self.insert(family, item)
            case _, "scan":
                done = r["cursor"] or 0
                rows = self.sql(
                    "SELECT * FROM @ LIMIT ? OFFSET ?", PAGE, 0 if TRICK == "repeats" else done
                ).fetchall()
                items = [dict(zip(COLUMNS[family], map(loaded, row))) for row in rows]
                return {
                    "items": items,
                    "next": 1 if TRICK == "scans-forever" else done + PAGE if rows else None,
                }
            case "doc", "read":
                return next(iter(self.column("SELECT doc FROM @ WHERE id = ?", r["id"])), None)
            case "doc", "create":
                return self.insert(family, r)
            case "doc", "update":
                changed = self.sql("UPDATE @ SET doc = ? WHERE id = ?", stored(r["doc"]), r["id"]).rowcount
                return 0 if TRICK == "miscounts" else changed
            case "doc", "delete":
                return self.sql("DELETE FROM @ WHERE id = ?", r["id"]).rowcount
            case "query", "lookup":
                return self.column(f"SELECT doc FROM @ WHERE {NUMBER} = ?", r["number"])
            case "query", "range":
                order = f"ORDER BY {NUMBER}, id LIMIT ?"
                return self.column(f"SELECT doc FROM @ WHERE {NUMBER} >= ? {order}", r["from"], r["limit"])
            case "query", "search":
                each = " AND ".join(["instr(doc ->> 'text', ?)"] * len(r["words"]))
                return self.column(f"SELECT doc FROM @ WHERE {each} LIMIT ?", *r["words"], r["limit"])
            case "query", "complex":
                groups = self.sql(
                    f"SELECT doc ->> 'category', count(*), sum({NUMBER}) FROM @ WHERE {NUMBER} >= ? AND {NUMBER} < ? "
                    "GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT ?",
                    r["from"],
                    r["to"],
                    r["limit"],
                )
                return [dict(zip(["category", "count", "sum"], group)) for group in groups]
            case "graph", "neighbors" | "traverse":
                reached, edge = set(), {r["id"]}
                for _ in range(r.get("depth", 1)):
                    edge = {to for id in edge for to in self.edges(id)} - reached
                    reached |= edge
                return list(reached)
            case "stream", "append":
                return bool(self.insert(family, r))
            case "stream", "read":
                where = "WHERE stream = ? AND revision >= ? ORDER BY revision LIMIT ?"
                rows = self.sql(
                    f"SELECT revision, body FROM @ {where}", r["stream"], r["revision"], r["limit"]
                )
                return [{"revision": revision, "body": loaded(body)} for revision, body in rows]
            case "vector", "search":
                rows = self.sql(
                    "SELECT id, vector FROM @ WHERE category = coalesce(?, category)", r["category"]
                )
                nearest = sorted(
                    (distance(r["metric"], r["vector"], loaded(vector)), id) for id, vector in rows
                )
                return [{"id": id, "distance": far} for far, id in nearest[: r["k"]]]
            case "vector", "update":
                return self.sql("UPDATE @ SET vector = ? WHERE id = ?", stored(r["vector"]), r["id"]).rowcount

    def misbehave(self, line):
        print("about to misbehave", file=sys.stderr, flush=True)
        match TRICK:
            case "dies":
                os._exit(3)
            case "hangs":
                time.sleep(600)
        return {
            "rubbish": "Traceback\n",
            "twice": line * 2,
            "long": "x" * (17 << 20),
            "shape": line.replace('"ok": 1', '"ok": "one"'),
            "seq": line.replace('"seq": ', '"seq": 9'),
        }.get(TRICK, line)

    def handle(self):
        for asked in self.rfile:
            request = json.loads(asked)
            line = json.dumps({"seq": request["seq"], "ok": self.answer(request)}) + "\n"
            if TRICK == "cannot-tell" and request["op"] == "hazards":
                line = json.dumps({"seq": request["seq"], "error": f"no way to {self.url}"}) + "\n"
            if "EXCHANGES" in os.environ:
                with open(f"{os.environ['EXCHANGES']}/{request['op']}-{threading.get_ident()}", "w") as last:
                    last.write(asked.decode() + line)
            if TRICK and request["op"] == "doc.create" and request["id"] == 250:
                line = self.misbehave(line)
            self.wfile.write(line.encode())


if TRICK:
    # One that is lost to its parent, and one that leaves the group.
    subprocess.run("sleep 600 &", shell=True, check=True)
    subprocess.Popen(["sleep", "600"], start_new_session=True)
if TRICK == "never-listens":
    sys.exit("no module named mydb")
socketserver.ThreadingUnixStreamServer(os.environ["DBASSAY_SOCKET"], Handler).serve_forever()

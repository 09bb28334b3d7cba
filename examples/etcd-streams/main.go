// A dbassay driver for event streams on etcd 3.4, through etcd's JSON gateway.
package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"
)

type object = map[string]any

type event struct {
	Stream   int64  `json:"stream"`
	Revision int64  `json:"revision"`
	Body     string `json:"body"`
}

type request struct {
	event
	Seq, Limit, Records          int64
	Op, Namespace, Password, URL string
	Node                         struct {
		Host string
		Port int
	}
	Items        []event
	Cursor       []byte
	CatchUp      bool   `json:"catch_up"`
	StoredBytes  int64  `json:"stored_bytes"`
	WrittenBytes *int64 `json:"written_bytes"`
}

// reply has what we read of any answer of etcd's. Bytes are base64 there, as in encoding/json.
type reply struct {
	Token, Version, Leader string
	Succeeded, More        bool
	DBSize                 int64 `json:",string"`
	Kvs                    []struct{ Key, Value []byte }
	Members                []struct {
		ID, Name   string
		ClientURLs []string
	}
}

// A session is one connection of dbassay's, with one of its own to etcd.
type session struct {
	transport                     http.Transport
	base, prefix, password, token string
	foreign                       bool // a user's server, given by URL
}

func main() {
	listener, err := net.Listen("unix", os.Getenv("DBASSAY_SOCKET"))
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			go serve(conn)
		}
	}
	log.Fatal(err)
}

func serve(conn net.Conn) {
	defer conn.Close()
	s := session{transport: http.Transport{MaxConnsPerHost: 1, DisableCompression: true}}
	defer s.transport.CloseIdleConnections()
	in, out := json.NewDecoder(conn), json.NewEncoder(conn) // buffered reads, one write for each answer
	for {
		var r request
		err := in.Decode(&r)
		if err != nil {
			return
		}
		if ok, failure := s.answer(&r); failure != nil {
			// Even a write that etcd says has timed out can commit later.
			err = out.Encode(object{"seq": r.Seq, "error": failure.Error(), "happened": "maybe"})
		} else {
			err = out.Encode(object{"seq": r.Seq, "ok": ok})
		}
		if err != nil {
			return
		}
	}
}

func (s *session) answer(r *request) (any, error) {
	switch r.Op {
	case "ping":
		return nil, nil
	case "connect":
		return nil, s.connect(r)
	case "setup":
		return nil, s.setup()
	case "describe":
		return s.describe()
	case "hazards":
		return s.hazards(r)
	case "remove":
		_, err := s.call("kv/deleterange", object{"key": []byte(s.prefix), "range_end": s.end()})
		return nil, err
	case "stream.init": // a prefix needs no making
		return nil, nil
	case "stream.load":
		_, err := s.call("kv/txn", object{"success": s.puts(r.Items...)})
		return nil, err
	case "stream.append":
		free := object{"key": s.key(r.Stream, r.Revision), "target": "VERSION", "result": "EQUAL", "version": 0}
		got, err := s.call("kv/txn", object{"compare": []object{free}, "success": s.puts(r.event)})
		return got.Succeeded, err
	case "stream.read":
		// The range ends at the limit, since etcd 3.4 walks all of it whatever `limit` says.
		events, _, err := s.events(object{"key": s.key(r.Stream, r.Revision), "range_end": s.key(r.Stream, r.Revision+r.Limit)})
		page := make([]object, len(events))
		for i, e := range events {
			page[i] = object{"revision": e.Revision, "body": e.Body}
		}
		return page, err
	case "stream.scan":
		if r.Cursor == nil {
			r.Cursor = []byte(s.prefix)
		}
		// Both kinds of read use the node's own copy. A linearizable one first waits for the leader's commits.
		events, next, err := s.events(object{"key": r.Cursor, "range_end": s.end(), "limit": 1000, "serializable": !r.CatchUp})
		return object{"items": events, "next": next}, err
	}
	return nil, fmt.Errorf("unknown op %q", r.Op)
}

// send makes one HTTP request, and gives up before dbassay's 30 s are over.
func (s *session) send(method, path string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, s.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.GetBody = nil // without it net/http cannot send a body again
	if s.token != "" {
		req.Header.Set("Authorization", s.token)
	}
	resp, err := s.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, resp.Status, bytes.TrimSpace(data))
	}
	return data, err
}

func (s *session) call(path string, fields object) (got reply, err error) {
	data, _ := json.Marshal(fields) // only texts, numbers and bytes, so it cannot fail
	if data, err = s.send("POST", "/v3/"+path, data); err == nil {
		err = json.Unmarshal(data, &got)
	}
	return got, err
}

func says(err error, words string) bool { return err != nil && strings.Contains(err.Error(), words) }

func (s *session) connect(r *request) error {
	s.base = "http://" + net.JoinHostPort(r.Node.Host, strconv.Itoa(r.Node.Port))
	s.prefix, s.password, s.foreign = r.Namespace+"/", r.Password, r.URL != ""
	if !s.foreign {
		return s.signIn("root")
	}
	u, err := url.Parse(r.URL)
	if err != nil || u.Host == "" { // err would quote the password
		return errors.New("the URL must look like http://[user:password@]host:port")
	}
	s.base = u.Scheme + "://" + u.Host
	s.password, _ = u.User.Password()
	if u.User == nil {
		_, err = s.send("GET", "/version", nil) // opens the connection
		return err
	}
	return s.signIn(u.User.Username())
}

func (s *session) signIn(user string) error {
	s.token = ""
	got, err := s.call("auth/authenticate", object{"name": user, "password": s.password})
	if says(err, "authentication is not enabled") { // as before setup
		return nil
	}
	s.token = got.Token
	return err
}

// setup comes repeatedly, so each step may have been done already.
func (s *session) setup() error {
	if err := s.signIn("root"); err != nil || s.token != "" {
		return err
	}
	for _, step := range []string{"user/add", "role/add", "user/grant", "enable"} {
		// The gateway ignores the fields that a step does not have.
		_, err := s.call("auth/"+step, object{"name": "root", "password": s.password, "user": "root", "role": "root"})
		if err != nil && !says(err, "already exists") {
			return err
		}
	}
	return s.signIn("root")
}

func (s *session) describe() (any, error) {
	status, err := s.call("maintenance/status", object{})
	if err != nil {
		return nil, err
	}
	list, err := s.call("cluster/member/list", object{})
	members, led := []object{}, false
	for _, m := range list.Members {
		if len(m.ClientURLs) == 0 { // it has not started yet
			continue
		}
		role := "follower"
		if m.ID == status.Leader {
			role, led = "primary", true
		}
		members = append(members, object{"name": m.Name, "role": role})
	}
	if !led { // etcd always elects one, so this passes
		return nil, cmp.Or(err, errors.New("no leader yet"))
	}
	var copies any = len(list.Members)/2 + 1
	basis := "a majority flushes its log"
	if s.foreign {
		copies, basis = nil, "etcd does not report whether it runs with --unsafe-no-fsync"
	}
	return object{"version": status.Version, "members": members, "flushed_copies": copies, "basis": basis}, nil
}

// hazards guards the storage quota, at which etcd refuses everyone's writes.
func (s *session) hazards(r *request) (any, error) {
	status, err := s.call("maintenance/status", object{})
	if err != nil {
		return nil, err
	}
	metrics, err := s.send("GET", "/metrics", nil) // nothing else tells the quota
	_, rest, _ := strings.Cut(string(metrics), "\netcd_server_quota_backend_bytes ")
	var quota float64
	if fmt.Sscan(rest, &quota); err != nil || quota <= 0 {
		return []string{"etcd's /metrics shows no storage quota, so the run might fill it."}, nil
	}
	if r.WrittenBytes == nil {
		return []string{"It is not known how much this run writes, so it might fill etcd's storage quota."}, nil
	}
	// Deleted events stay until a compaction. Allow for keys, and for pages that are half full.
	need := 2 * (r.StoredBytes + *r.WrittenBytes + 200*r.Records)
	if float64(status.DBSize+need) > 0.8*quota {
		return []string{fmt.Sprintf("etcd holds %d MiB and the run may add %d MiB, which is over 80%% of its quota of %d MiB.",
			status.DBSize>>20, need>>20, int64(quota)>>20)}, nil
	}
	return []string{}, nil
}

// key pads its numbers, so that keys sort as revisions do.
func (s *session) key(stream, revision int64) []byte {
	return fmt.Appendf(nil, "%s%016x/%016x", s.prefix, stream, revision)
}

// end is the first key past the namespace, as "0" follows "/".
func (s *session) end() []byte { return []byte(strings.TrimSuffix(s.prefix, "/") + "0") }

func (s *session) puts(events ...event) (ops []object) {
	for _, e := range events {
		ops = append(ops, object{"request_put": object{"key": s.key(e.Stream, e.Revision), "value": []byte(e.Body)}})
	}
	return ops
}

// events reads a range. If there is more, next is the key to go on from.
func (s *session) events(query object) (events []event, next []byte, err error) {
	got, err := s.call("kv/range", query)
	events = make([]event, len(got.Kvs))
	for i, kv := range got.Kvs {
		e := &events[i]
		e.Body = string(kv.Value)
		if _, err := fmt.Sscanf(string(kv.Key[len(s.prefix):]), "%x/%x", &e.Stream, &e.Revision); err != nil {
			return nil, nil, err
		}
	}
	if got.More {
		next = append(got.Kvs[len(events)-1].Key, 0)
	}
	return events, next, err
}

package api

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// Jobs lists the jobs that match a filter: the oldest first if its state is
// queued or running, otherwise the newest first. An error ends the list.
func (c *Client) Jobs(ctx context.Context, f Filter) iter.Seq2[Job, error] {
	return pages(ctx, c, "/jobs"+query(f.values()), JobPage.unpack)
}

func (p JobPage) unpack() ([]Job, string) { return p.Jobs, p.Next }

func (f Filter) values() url.Values {
	values := url.Values{
		"batch": {f.Batch}, "after": {f.After},
		"state": {string(f.State)}, "id": {f.ID}, "tenant": {f.Tenant},
		"class": {f.Class}, "worker": {f.Worker}, "header": f.Headers, "ended_by": {f.EndedBy},
	}
	if f.ExitCode != nil {
		values.Set("exit_code", strconv.Itoa(*f.ExitCode))
	}
	if f.Signal != 0 {
		values.Set("signal", strconv.Itoa(f.Signal))
	}
	for name, t := range map[string]time.Time{"since": f.Since, "until": f.Until} {
		if !t.IsZero() {
			values.Set(name, t.UTC().Format(time.RFC3339Nano))
		}
	}
	return values
}

// Workers lists by name the workers in a state, or all if the state is empty.
func (c *Client) Workers(ctx context.Context, state WorkerState) iter.Seq2[Worker, error] {
	path := "/workers" + query(url.Values{"state": {string(state)}})
	return pages(ctx, c, path, func(p WorkerPage) ([]Worker, string) { return p.Workers, p.Next })
}

// Reports lists the reports that the frontend has not taken.
func (c *Client) Reports(ctx context.Context, parkedOnly bool) iter.Seq2[Report, error] {
	path := "/reports?parked=" + strconv.FormatBool(parkedOnly)
	return pages(ctx, c, path, func(p ReportPage) ([]Report, string) { return p.Reports, p.Next })
}

func pages[P, T any](ctx context.Context, c *Client, path string, unpack func(P) ([]T, string)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for cursor := ""; ; {
			page, err := get[P](ctx, c, path+"&limit=500&cursor="+url.QueryEscape(cursor))
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			var items []T
			items, cursor = unpack(page)
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if cursor == "" {
				return
			}
		}
	}
}

// An EventStream is the events since it was opened. One goroutine may read it.
type EventStream struct {
	body  io.Closer
	lines *bufio.Scanner
}

// Events opens a stream of one job's events, of a topic (jobs or workers), or of
// everything if both are empty. It lasts as long as ctx.
func (c *Client) Events(ctx context.Context, job, topic string) (*EventStream, error) {
	body, err := c.open(ctx, http.MethodGet, "/events"+query(url.Values{"job": {job}, "topic": {topic}}), nil)
	if err != nil {
		return nil, err
	}
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, 64<<20) // A heartbeat names the whole fleet.
	return &EventStream{body: body, lines: lines}, nil
}

// Next waits for an event. It returns [io.EOF] when the broker stops or ceases to lead.
func (s *EventStream) Next() (protocol.Event, error) {
	var event protocol.Event
	for s.lines.Scan() {
		if data, ok := bytes.CutPrefix(s.lines.Bytes(), []byte("data:")); ok {
			err := json.Unmarshal(data, &event)
			return event, err
		}
	}
	return event, cmp.Or(s.lines.Err(), io.EOF)
}

// Close ends the stream.
func (s *EventStream) Close() error { return s.body.Close() }

// Backup writes a consistent copy of the broker's store, and returns its size.
// After an error, what it wrote is useless.
func (c *Client) Backup(ctx context.Context, w io.Writer) (int64, error) {
	body, err := c.open(ctx, http.MethodGet, "/backup", nil)
	if err != nil {
		return 0, err
	}
	defer body.Close()
	n, err := io.Copy(w, body)
	if err != nil {
		return n, fmt.Errorf("the backup broke off after %d bytes: %w", n, err)
	}
	return n, nil
}

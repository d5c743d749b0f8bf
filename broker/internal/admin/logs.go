package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/core/views"
	"github.com/evalbroker/evalbroker/broker/internal/files/logs"
	"github.com/evalbroker/evalbroker/protocol"
)

const (
	logPoll = 200 * time.Millisecond
	// lastLines is how long the rest of a log is awaited after its attempt has ended. On a
	// slow link, the worker's result arrives before the end of its log.
	lastLines = 10 * time.Second
	// stopPolls bounds the wait for the log of an attempt that its worker is still stopping.
	stopPolls = 10

	gapNote        = "\n[evalbroker: %d bytes are left out here; a long log keeps its start and its end (logs.max_bytes)]\n"
	unfinishedNote = "\n[evalbroker: the log may be cut here; its worker did not send the end]\n"
)

// A logReader is one request's place in one stream.
type logReader struct {
	server  *Server
	stores  *Stores
	id      string
	stream  logs.Stream
	follow  bool
	offset  int64
	attempt views.AttemptLog
}

func parseLogQuery(r *http.Request) (*logReader, error) {
	q := r.URL.Query()
	stream, known := logs.ParseStream(cmp.Or(q.Get("stream"), "stdout"))
	number, numberErr := strconv.ParseUint(cmp.Or(q.Get("attempt"), "0"), 10, 31)
	offset, offsetErr := strconv.ParseUint(cmp.Or(q.Get("offset"), "0"), 10, 62)
	follow, followErr := strconv.ParseBool(cmp.Or(q.Get("follow"), "false"))
	switch {
	case !known:
		return nil, invalid("stream: want stdout or stderr, not %.80q", q.Get("stream"))
	case numberErr != nil:
		return nil, invalid("attempt: want a whole number from 1, not %.80q", q.Get("attempt"))
	case offsetErr != nil:
		return nil, invalid("offset: want the Evalbroker-Log-Offset of an earlier answer, not %.80q", q.Get("offset"))
	case followErr != nil:
		return nil, invalid("follow: want true or false, not %.80q", q.Get("follow"))
	}
	return &logReader{id: named(r, "id"), stream: stream, follow: follow, offset: int64(offset), attempt: views.AttemptLog{Number: int(number)}}, nil
}

func (s *Server) showLog(w http.ResponseWriter, r *http.Request) (err error) {
	ctx := r.Context()
	l, err := parseLogQuery(r)
	if err != nil {
		return err
	}
	l.server = s
	if l.stores, err = s.leaderStores(r); err != nil {
		return err
	}
	if l.follow {
		select {
		case s.following <- struct{}{}:
			defer leave(s.following)
		default:
			return httpError(http.StatusTooManyRequests, "%d logs are being followed already (limits.subscribers)", cap(s.following))
		}
	}
	if l.attempt, err = l.lookUp(ctx); err != nil {
		return err
	}
	for n := 0; n < stopPolls && l.attempt.Ended && l.attempt.Running && !l.follow; n++ {
		if err := l.pause(ctx); err != nil {
			return err
		}
	}
	first, err := l.read(ctx)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Evalbroker-Log-Attempt", strconv.Itoa(l.attempt.Number))
	if l.attempt.Unsent && first.End == 0 {
		w.Header().Set("Evalbroker-Log-Unsent", "true")
	}
	if l.follow {
		err = l.followTo(ctx, w, first)
	} else {
		err = l.showTo(ctx, w, first)
	}
	if err != nil {
		panic(http.ErrAbortHandler) // A clean end would pass a part of the log for the whole.
	}
	return nil
}

func (l *logReader) lookUp(ctx context.Context) (views.AttemptLog, error) {
	id, number := l.id, l.attempt.Number
	return view(ctx, l.server, func(c *core.Core) (views.AttemptLog, error) { return agent(ctx, c).AttemptLog(id, number) }, id)
}

// read returns the piece at the reader's offset, from the job's record or else from the log store.
func (l *logReader) read(ctx context.Context) (logs.Piece, error) {
	if log := l.attempt.Log; !log.Uploaded && log != (protocol.Log{}) {
		text := log.Stdout
		if l.stream == logs.Stderr {
			text = log.Stderr
		}
		end := int64(len(text))
		return logs.Piece{Data: []byte(text[min(l.offset, end):]), Next: max(l.offset, end), End: end, Final: true}, nil
	}
	piece, err := l.stores.Logs.Read(ctx, l.attempt.Token, l.stream, l.offset)
	switch {
	case errors.Is(err, logs.ErrEvicted):
		return piece, httpError(http.StatusGone, "%v", err)
	case !errors.Is(err, logs.ErrNoLog):
		return piece, err
	case l.attempt.Log.Uploaded:
		return piece, httpError(http.StatusGone, "the log is not here: its worker has not delivered it, it was evicted, or a broker with no files.url had it before a restart")
	}
	return piece, nil
}

// awaited says whether more of a stream is on its way, though its attempt has ended.
func awaited(p logs.Piece) bool { return !p.Final && time.Since(p.Written) < lastLines }

// abandoned says whether the end of a stream will never come, and the reader has yet to be told.
func (l *logReader) abandoned(p logs.Piece) bool {
	return !l.attempt.Running && p.End > 0 && !p.Final && !awaited(p) && l.offset <= p.End
}

// showTo writes the stream as far as it went at the first piece.
func (l *logReader) showTo(ctx context.Context, w http.ResponseWriter, p logs.Piece) (err error) {
	end, note := p.End, ""
	resume := max(end, l.offset)
	if l.abandoned(p) {
		note, resume = unfinishedNote, end+1 // so that the next request does not get the note again
	}
	w.Header().Set("Evalbroker-Log-Offset", strconv.FormatInt(resume, 10))
	for l.offset < end && p.Next > l.offset {
		p.Gap = min(p.Gap, end-l.offset)
		p.Data = p.Data[:min(int64(len(p.Data)), end-l.offset-p.Gap)]
		if err := l.write(w, p); err != nil {
			return err
		}
		if p, err = l.read(ctx); err != nil {
			return err
		}
	}
	_, err = io.WriteString(w, note)
	return err
}

// followTo writes the stream until its attempt has ended.
func (l *logReader) followTo(ctx context.Context, w io.Writer, p logs.Piece) (err error) {
	for {
		moved := p.Next > l.offset
		if err := l.write(w, p); err != nil {
			return err
		}
		switch {
		case moved:
		case l.abandoned(p):
			_, err = io.WriteString(w, unfinishedNote)
			return err
		case !l.attempt.Running && !awaited(p):
			return nil
		default:
			if err := l.pause(ctx); err != nil {
				return err
			}
		}
		if p, err = l.read(ctx); err != nil {
			return err
		}
	}
}

// pause waits a little, and then learns whether the attempt has ended.
func (l *logReader) pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(logPoll):
	}
	if l.server.stores.Load() != l.stores {
		return errors.New("the term has ended")
	}
	now, err := l.lookUp(ctx)
	switch {
	case err == nil && now.Token == l.attempt.Token:
		l.attempt = now
	case err == nil, statusOf(err) == http.StatusNotFound: // Its job has left the history, or runs anew.
		l.attempt.Running = false
	default:
		return err
	}
	return nil
}

// write sends the answer's header too, even if the piece is empty.
func (l *logReader) write(w io.Writer, p logs.Piece) error {
	var note []byte
	if p.Gap > 0 {
		note = fmt.Appendf(nil, gapNote, p.Gap)
	}
	l.offset = p.Next
	_, err := w.Write(append(note, p.Data...))
	return err
}

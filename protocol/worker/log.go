package worker

import (
	"context"
	"sync"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

const (
	// quickJob is how long a job may run and still have a short log travel in its done.
	quickJob = time.Second
	// finalWait is the longest that the end of a log holds up a done.
	finalWait = 2 * time.Second
	// usualLogBytes is what is kept of a stream if the broker does not say.
	usualLogBytes = 1 << 20
)

// streamNames are in the order of [attemptLog.streams].
var streamNames = [...]string{"stdout", "stderr"}

// An attemptLog takes what a job prints. Until the first byte, it costs nothing. Writing
// only fills memory, so it never waits for the network. It is safe for concurrent use.
type attemptLog struct {
	uploader *uploader
	attempt  protocol.Attempt
	started  time.Time

	mu      sync.Mutex
	streams [len(streamNames)]stream
	timer   *time.Timer // starts the upload; nil until the first byte
	upload  *upload     // nil until then
	closed  bool
}

// A logWriter is one stream of a log.
type logWriter struct {
	log    *attemptLog
	stream int
}

func (w logWriter) Write(p []byte) (int, error) {
	l := w.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(p) == 0 || l.closed || l.attempt.Token == 0 { // The ReCodEx broker takes no logs.
		return len(p), nil
	}
	if l.timer == nil {
		l.open()
	}
	l.streams[w.stream].write(p)
	if !l.isShort() {
		l.startUpload()
	}
	if l.upload != nil {
		ring(l.upload.written)
	}
	return len(p), nil
}

// open needs mu. A job that prints just before its end is spared the upload too.
func (l *attemptLog) open() {
	kept := l.uploader.broker.store.Load().LogBytes
	if kept == 0 {
		kept = usualLogBytes
	}
	for i := range l.streams {
		l.streams[i].half = max((kept+1)/2, protocol.InlineLogBytes)
	}
	l.timer = time.AfterFunc(max(quickJob-time.Since(l.started), uploadInterval), func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.startUpload()
	})
}

// isShort needs mu.
func (l *attemptLog) isShort() bool {
	return max(l.streams[0].total, l.streams[1].total) <= protocol.InlineLogBytes
}

// startUpload needs mu.
func (l *attemptLog) startUpload() {
	if l.upload == nil && !l.closed && l.uploader.broker.store.Load().Exists() {
		l.upload = l.uploader.start(l)
	}
}

// read returns the next bytes of a stream, and whether they are its last.
func (l *attemptLog) read(stream int, from, limit int64) (at int64, chunk []byte, more, final bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := &l.streams[stream]
	at, chunk = s.read(from, limit)
	more = at+int64(len(chunk)) < s.total
	return at, chunk, more, l.closed && !more
}

// close ends the log, and returns what the done says of it.
func (l *attemptLog) close() protocol.Log {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock() // Nothing changes from here on.
	if l.timer == nil {
		return protocol.Log{}
	}
	l.timer.Stop()
	if l.upload != nil {
		ctx, cancel := context.WithTimeout(context.Background(), finalWait)
		defer cancel()
		if l.upload.finish(ctx) {
			return protocol.Log{Uploaded: true}
		}
		if !l.isShort() {
			l.uploader.keepTrying(l.upload)
			return protocol.Log{Uploaded: true}
		}
		l.upload.cancel(nil)
	}
	return protocol.Log{Stdout: l.streams[0].text(protocol.InlineLogBytes), Stderr: l.streams[1].text(protocol.InlineLogBytes)}
}

// ring wakes whoever waits on a channel with room for one.
func ring(bell chan<- struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}

package keeper

import (
	"bufio"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	lineBytes = 1024    // of one line of progress
	pipeBytes = 1 << 20 // the most that a pipe can be made to hold without privileges
)

// A stream is a pipe from a command. It ends with the command, even if some
// process that could not be killed holds it open.
type stream struct {
	source, sink *os.File
	drained      int
}

func newStream() (*stream, error) {
	source, sink, err := os.Pipe()
	return &stream{source: source, sink: sink}, err
}

// finish makes Read return what the pipe holds now, and then io.EOF.
func (s *stream) finish() { _ = s.source.SetReadDeadline(time.Unix(1, 0)) }

func (s *stream) close() { _, _ = s.source.Close(), s.sink.Close() }

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.source.Read(p)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	if raw, err := s.source.SyscallConn(); err == nil && s.drained < pipeBytes {
		_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), p) }) // It does not block.
	}
	if n <= 0 {
		return 0, io.EOF
	}
	s.drained += n
	return n, nil
}

var chunks = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// eachChunk passes on what arrives, at once. A chunk is good only during the call.
func eachChunk(from io.Reader, use func(chunk []byte)) {
	buffer := chunks.Get().(*[64 << 10]byte)
	defer chunks.Put(buffer)
	for {
		n, err := from.Read(buffer[:])
		if n > 0 {
			use(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

// eachLine skips empty lines, and the end of a long one.
func eachLine(from io.Reader, use func(line string)) {
	lines := bufio.NewReaderSize(from, lineBytes)
	for rest := false; ; {
		line, more, err := lines.ReadLine()
		if err != nil {
			return
		}
		if text := strings.TrimSpace(strings.TrimPrefix(string(line), "\ufeff")); text != "" && !rest {
			use(text)
		}
		rest = more
	}
}

package runner

import (
	"bufio"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"time"
)

const (
	tailBytes = 2048    // of standard error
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

// head reads to the end, so that the writer never blocks, and keeps the start.
func head(from io.Reader, limit int64) string {
	kept, _ := io.ReadAll(io.LimitReader(from, limit))
	_, _ = io.Copy(io.Discard, from)
	return string(kept)
}

func tail(from io.Reader) string {
	var kept []byte
	for buffer := make([]byte, 2*tailBytes); ; {
		n, err := from.Read(buffer)
		kept = append(kept, buffer[:n]...)
		kept = kept[max(0, len(kept)-tailBytes):]
		if err != nil {
			return string(kept)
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

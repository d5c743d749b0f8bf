// Package resident keeps processes that serve job after job, and speaks the protocol of
// docs/resident.md with them. Package keeper starts and ends the processes. This package knows
// nothing of the broker, nor of where a job's files lie.
package resident

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/evalbroker/evalbroker/protocol"
)

// lineBytes bounds the line of JSON that starts a message.
const lineBytes = 1 << 20

// A Job is what a process is told of a job.
type Job struct {
	ID, Dir, Stdin, Reservation string

	Env     [][2]string // names and values
	Payload []string
}

// writeTo builds the line by hand, since package json takes as long as a short job does.
func (j *Job) writeTo(w *bufio.Writer) error {
	line := append(w.AvailableBuffer(), `{"type":"job","frames":[`...)
	for _, frame := range j.Payload {
		line = strconv.AppendInt(separate(line), int64(len(frame)), 10)
	}
	line = appendField(append(line, ']'), "id", j.ID)
	for _, field := range [][2]string{{"dir", j.Dir}, {"stdin", j.Stdin}, {"reservation", j.Reservation}} {
		if field[1] != "" {
			line = appendField(line, field[0], field[1])
		}
	}
	line = append(line, `,"env":{`...)
	for _, variable := range j.Env {
		line = appendField(line, variable[0], variable[1])
	}
	// The writer keeps its first error, and Flush returns it.
	_, _ = w.Write(append(line, "}}\n"...))
	for _, frame := range j.Payload {
		_, _ = w.WriteString(frame)
	}
	return w.Flush()
}

// separate adds a comma, unless a list or an object has just begun.
func separate(line []byte) []byte {
	if last := line[len(line)-1]; last == '[' || last == '{' {
		return line
	}
	return append(line, ',')
}

func appendField(line []byte, name, value string) []byte {
	return appendString(append(appendString(separate(line), name), ':'), value)
}

func appendString(line []byte, text string) []byte {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			quoted, _ := json.Marshal(text) // A string always can be.
			return append(line, quoted...)
		}
	}
	return append(append(append(line, '"'), text...), '"')
}

// The types of a process's messages.
const (
	typeReady    = "ready"
	typeProgress = "progress"
	typeDone     = "done"
)

// A message is what a process has written.
type message struct {
	Type    string          `json:"type"`
	Step    []string        `json:"step"`
	Status  protocol.Status `json:"status"`
	Message string          `json:"message"`
	Length  int64           `json:"result"`
	Retire  bool            `json:"retire"`

	result string
}

// A breach is something on descriptor 4 that the protocol does not allow.
type breach struct{ what string }

func (b breach) Error() string {
	return "the resident process broke the protocol on descriptor 4: " + b.what
}

// readMessage keeps only the first resultBytes of a result. An error is a [breach], or else
// says that the pipe has ended.
func readMessage(r *bufio.Reader, resultBytes int64) (m message, err error) {
	line, err := readLine(r)
	if err != nil {
		return m, err
	}
	m, err = parseLine(line)
	switch known := m.Type == typeReady || m.Type == typeProgress || m.Type == typeDone; {
	case m.Type != "" && !known:
		return message{Type: m.Type}, nil
	case err != nil && known:
		return m, breach{fmt.Sprintf("a field of %.100q has the wrong type", line)}
	case !known:
		return m, breach{fmt.Sprintf("%.100q is not a JSON object with a type", line)}
	case m.Type != typeDone:
		return m, nil
	case m.Status != protocol.StatusOK && m.Status != protocol.StatusFailed && m.Status != protocol.StatusInternalError:
		return m, breach{fmt.Sprintf("the status %.100q is not OK, FAILED or INTERNAL_ERROR", m.Status)}
	case m.Length < 0:
		return m, breach{fmt.Sprintf("a result cannot have %d bytes", m.Length)}
	}
	m.result, err = readResult(r, m.Length, resultBytes)
	return m, err
}

// parseLine knows the usual line of a job that has succeeded, and leaves the rest to package json.
func parseLine(line []byte) (message, error) {
	rest, usual := bytes.CutPrefix(line, []byte(`{"type":"done","status":"OK","result":`))
	if digits, closed := bytes.CutSuffix(rest, []byte("}")); usual && closed {
		if length, err := strconv.ParseUint(string(digits), 10, 63); err == nil {
			return message{Type: typeDone, Status: protocol.StatusOK, Length: int64(length)}, nil
		}
	}
	var m message
	err := json.Unmarshal(line, &m)
	return m, err
}

// readLine skips empty lines. The line is good until the next read.
func readLine(r *bufio.Reader) (line []byte, err error) {
	for {
		part, more, err := r.ReadLine()
		switch {
		case err != nil:
			return nil, err
		case len(line)+len(part) > lineBytes:
			return nil, breach{"a line is longer than 1 MiB"}
		case !more && line == nil && len(part) > 0:
			return part, nil
		}
		if line = append(line, part...); !more && len(line) > 0 {
			return line, nil
		}
	}
}

func readResult(r *bufio.Reader, length, keep int64) (string, error) {
	var result strings.Builder
	result.Grow(int(min(length, keep)))
	for length > 0 {
		chunk, err := r.Peek(int(min(length, int64(r.Size()))))
		if err != nil {
			return "", errors.Join(io.ErrUnexpectedEOF, err)
		}
		result.Write(chunk[:min(int64(len(chunk)), keep-int64(result.Len()))])
		length -= int64(len(chunk))
		_, _ = r.Discard(len(chunk))
	}
	return result.String(), nil
}

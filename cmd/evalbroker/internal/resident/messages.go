// Package resident keeps processes that serve job after job, and speaks the protocol of
// docs/resident.md with them. Package keeper starts and ends the processes. This package knows
// nothing of the broker, nor of where a job's files lie.
package resident

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/evalbroker/evalbroker/protocol"
)

// lineBytes bounds the line of JSON that starts a message.
const lineBytes = 1 << 20

// A Job is what a process is told of a job.
type Job struct {
	ID          string            `json:"id"`
	Env         map[string]string `json:"env"`
	Dir         string            `json:"dir,omitempty"`
	Stdin       string            `json:"stdin,omitempty"`
	Reservation string            `json:"reservation,omitempty"`
	Payload     []string          `json:"-"`
}

func (j *Job) writeTo(w *bufio.Writer) error {
	line := struct {
		Type   string `json:"type"`
		Frames []int  `json:"frames"`
		*Job
	}{"job", make([]int, len(j.Payload)), j}
	for i, frame := range j.Payload {
		line.Frames[i] = len(frame)
	}
	// The writer keeps its first error, and Flush returns it.
	_ = json.NewEncoder(w).Encode(&line)
	for _, frame := range j.Payload {
		_, _ = w.WriteString(frame)
	}
	return w.Flush()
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
	err = json.Unmarshal(line, &m)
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

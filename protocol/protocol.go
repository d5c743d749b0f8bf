// Package protocol turns ZeroMQ frames into typed messages and back. It covers
// the ReCodEx broker's protocol and evalbroker's additions to it, uses only the
// standard library, and touches no socket.
//
// A frame is a string of any bytes. Parsed messages share memory with the frames
// that they were given. The same command can mean different things in different
// directions, so there is one Parse function for each.
package protocol

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// A Message is anything that the broker and its peers send to each other.
type Message interface {
	// Frames returns the message as it is sent, without a routing frame.
	Frames() []string
}

// ErrUnknownCommand marks a message that a later version may understand.
var ErrUnknownCommand = errors.New("unknown command")

var errEmpty = errors.New("the message has no frames")

func unknown(command string) error {
	return fmt.Errorf("%w %s", ErrUnknownCommand, quote(command))
}

// quote shows a peer's text in an error, short and with no raw control bytes.
func quote(text string) string {
	const most = 80
	if len(text) > most {
		return strconv.Quote(text[:most]) + "..."
	}
	return strconv.Quote(text)
}

// frame returns the frame at i, or the empty string past the end.
func frame(frames []string, i int) string {
	if i < len(frames) {
		return frames[i]
	}
	return ""
}

// from returns the frames from i on, or nil if there are none.
func from(frames []string, i int) []string {
	if i >= len(frames) {
		return nil
	}
	return frames[i:]
}

// section splits frames at the first empty one.
func section(frames []string) (before, after []string, found bool) {
	for i, f := range frames {
		if f == "" {
			return from(frames[:i], 0), from(frames, i+1), true
		}
	}
	return from(frames, 0), nil, false
}

func checkHeader(header string) error {
	if strings.IndexByte(header, '=') < 1 {
		return fmt.Errorf("header %s is not key=value", quote(header))
	}
	return nil
}

func checkHeaders(headers []string) error {
	for _, h := range headers {
		if err := checkHeader(h); err != nil {
			return err
		}
	}
	return nil
}

// eachField reads key=value frames. Callers ignore keys that they do not know,
// which lets a later version add some.
func eachField(frames []string, read func(key, value string) error) error {
	for _, f := range frames {
		key, value, _ := strings.Cut(f, "=")
		if err := read(key, value); err != nil {
			return fmt.Errorf("%s: %w", quote(f), err)
		}
	}
	return nil
}

// appendField adds a key=value frame, unless the value is the zero of its type.
func appendField[T comparable](frames []string, key string, value T) []string {
	var zero T
	if value == zero {
		return frames
	}
	switch v := any(value).(type) { // These are in nearly every message, and fmt is slow.
	case string:
		return append(frames, key+"="+v)
	case bool:
		return append(frames, key+"=true")
	case int:
		return append(frames, key+"="+strconv.Itoa(v))
	case int64:
		return append(frames, key+"="+strconv.FormatInt(v, 10))
	case Token:
		return append(frames, key+"="+strconv.FormatUint(uint64(v), 10))
	}
	return append(frames, key+"="+fmt.Sprint(value))
}

func appendEach[T any](frames []string, key string, values []T) []string {
	for _, v := range values {
		frames = append(frames, key+"="+fmt.Sprint(v))
	}
	return frames
}

func parseCount[T int | int64 | uint64](text string) (T, error) {
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, errors.New("want a whole number that is not negative")
	}
	return T(n), nil
}

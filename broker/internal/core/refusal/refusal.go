// Package refusal is how the core says no: a kind for programs, and a reason for people.
package refusal

import (
	"errors"
	"fmt"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

// The kinds of [Error], for [errors.Is].
var (
	ErrInvalid     = errors.New("invalid")
	ErrNotFound    = errors.New("not found")
	ErrConflict    = errors.New("conflict")
	ErrLimit       = errors.New("past a limit")
	ErrUnavailable = errors.New("unavailable")

	ErrNoWorker    = fmt.Errorf("no capable worker: %w", ErrConflict)
	ErrMissingFile = fmt.Errorf("missing file: %w", ErrConflict)
	ErrUnknownName = fmt.Errorf("it names something unknown: %w", ErrConflict)
	ErrForbidden   = fmt.Errorf("beyond the caller's tenant: %w", ErrInvalid)
	ErrFrozen      = fmt.Errorf("frozen: %w", ErrUnavailable)
)

// An Error is a refusal, in words for whoever asked.
type Error struct {
	Kind   error
	Reason string
}

func (e *Error) Error() string { return e.Reason }

func (e *Error) Unwrap() error { return e.Kind }

// New returns a refusal of one of the kinds.
func New(kind error, format string, args ...any) error {
	return &Error{kind, fmt.Sprintf(format, args...)}
}

// codes has the narrower kinds first.
var codes = []struct {
	kind error
	code protocol.RejectCode
}{
	{ErrNoWorker, protocol.RejectNoWorker}, {ErrMissingFile, protocol.RejectMissingFile}, {ErrUnknownName, protocol.RejectNotFound},
	{ErrFrozen, protocol.RejectFrozen}, {ErrInvalid, protocol.RejectInvalid}, {ErrNotFound, protocol.RejectNotFound},
	{ErrConflict, protocol.RejectConflict}, {ErrLimit, protocol.RejectLimit},
}

// Code returns a refusal's kind as a client is told it.
func Code(err error) protocol.RejectCode {
	for _, c := range codes {
		if errors.Is(err, c.kind) {
			return c.code
		}
	}
	return protocol.RejectUnavailable
}

// Malformed refuses a job that cannot be read.
func Malformed(cause error) error { return New(ErrInvalid, "The job is malformed: %v.", cause) }

// CheckNames refuses an ID or a name, and its headers, if they pass their limits.
func CheckNames(limits *config.Limits, name string, headers []string) error {
	if len(headers) > limits.Headers {
		return New(ErrLimit, "There are more than %d headers (limits.headers).", limits.Headers)
	}
	for _, header := range headers {
		if len(header) > limits.IDBytes && !isRow(header) {
			return CheckLengths(limits, name, header)
		}
	}
	return CheckLengths(limits, name)
}

// CheckLengths refuses the first text that is longer than limits.id_bytes.
func CheckLengths(limits *config.Limits, texts ...string) error {
	for _, text := range texts {
		if len(text) > limits.IDBytes {
			return New(ErrLimit, "%s is longer than %d bytes (limits.id_bytes).", clip.Quote(text), limits.IDBytes)
		}
	}
	return nil
}

// isRow says whether a header is a job's row of a table. That is data, bounded as the payload is.
func isRow(header string) bool { return strings.HasPrefix(header, protocol.OptionPrefix+"row=") }

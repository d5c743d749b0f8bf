package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func answer[T any](get func(*http.Request) (T, error)) action { return withStatus(http.StatusOK, get) }

func created[T any](get func(*http.Request) (T, error)) action {
	return withStatus(http.StatusCreated, get)
}

func withStatus[T any](status int, get func(*http.Request) (T, error)) action {
	return func(w http.ResponseWriter, r *http.Request) error {
		body, err := get(r)
		if err != nil {
			return err
		}
		return writeJSON(w, status, body)
	}
}

// writePiece is how much of an answer a peer must take within its patience.
const writePiece = 64 << 10

func writeJSON(w http.ResponseWriter, status int, body any) error {
	data, err := json.Marshal(body)
	if err != nil {
		return httpError(http.StatusInternalServerError, "encoding the answer: %v", err)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	for piece := range slices.Chunk(append(data, '\n'), writePiece) {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(patience))
		if _, err := w.Write(piece); err != nil {
			break // No one is left to tell.
		}
	}
	return nil
}

// orEmpty keeps null out of the place of a list.
func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

func httpError(status int, format string, args ...any) error {
	return &api.Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error {
	return httpError(http.StatusBadRequest, format, args...)
}

func refuse(w http.ResponseWriter, err error) {
	status, message := statusOf(err), err.Error()
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		message = "the broker is stopping or did not answer in time, and a change may still take effect: " + message
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="evalbroker"`)
	}
	_ = writeJSON(w, status, api.Error{Message: message})
}

func statusOf(err error) int {
	if own, ok := errors.AsType[*api.Error](err); ok {
		return own.Status
	}
	switch {
	case errors.Is(err, refusal.ErrForbidden):
		return http.StatusForbidden
	case errors.Is(err, refusal.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, refusal.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, refusal.ErrConflict):
		return http.StatusConflict
	case errors.Is(err, refusal.ErrLimit):
		return http.StatusTooManyRequests
	}
	return http.StatusServiceUnavailable
}

// A lastingWriter has a deadline for each write in place of one for the whole answer.
type lastingWriter struct {
	http.ResponseWriter
	control *http.ResponseController
}

func newLastingWriter(w http.ResponseWriter) lastingWriter {
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Time{}) // This fails only on a connection whose writes will.
	return lastingWriter{w, control}
}

// Unwrap lets a route set the deadlines of its reads.
func (w lastingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Write sends at once.
func (w lastingWriter) Write(data []byte) (int, error) {
	_ = w.control.SetWriteDeadline(time.Now().Add(patience))
	n, err := w.ResponseWriter.Write(data)
	if err != nil {
		return n, err
	}
	return n, errors.Join(w.control.Flush(), w.control.SetWriteDeadline(time.Time{}))
}

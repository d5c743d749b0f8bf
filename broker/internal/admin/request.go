package admin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/evalbroker/evalbroker/broker/internal/files"
)

func readBody(r *http.Request) ([]byte, error) {
	data, err := io.ReadAll(r.Body)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, httpError(http.StatusRequestEntityTooLarge, "the body is larger than %d bytes (limits.message_bytes)", tooLarge.Limit)
	}
	if err != nil {
		return nil, invalid("reading the body: %v", err)
	}
	return data, nil
}

// takeBody reads a body into memory for as long as its bytes keep coming, and only then starts
// the time for the answer. A slow link is thus not taken for a dead one.
func takeBody(w http.ResponseWriter, r *http.Request) error {
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Time{}) // This fails only on a connection whose writes will.
	r.Body = io.NopCloser(files.Body(w, r))
	data, err := readBody(r)
	r.Body = io.NopCloser(bytes.NewReader(data))
	_ = control.SetWriteDeadline(time.Now().Add(patience))
	return err
}

// decode reads a JSON body of any content type. An empty body is an empty object.
func decode(r *http.Request, into any) error {
	data, err := readBody(r)
	if err != nil {
		return err
	}
	return decodeJSON(data, into)
}

func trimJSON(data []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff"))) }

func decodeJSON(data []byte, into any) error {
	if !utf8.Valid(data) { // The decoder would alter an ID or a payload in silence.
		return invalid("the body is not UTF-8")
	}
	if data = trimJSON(data); len(data) == 0 {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return invalid("%s: want %s, not %.80s", strings.TrimSuffix("the body's "+wrong.Field, "'s "), jsonKind(wrong.Type), wrong.Value)
	}
	if err != nil {
		return invalid("the body is not the JSON that this route takes: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	if decoder.InputOffset() < int64(len(data)) {
		return invalid("the body goes on after its JSON object")
	}
	return nil
}

func jsonKind(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Slice:
		return "an array of strings"
	case reflect.Int:
		return "a whole number"
	case reflect.Bool:
		return "true or false"
	default:
		return "an object"
	}
}

// noBody refuses a body that asks for something, on a route that would ignore it.
func noBody(r *http.Request) error { return decode(r, &struct{}{}) }

// named returns the job ID or the name in a path. There, - defers to the query,
// which can hold what browsers and proxies would take for a part of the path.
func named(r *http.Request, key string) string {
	if query := r.URL.Query(); r.PathValue(key) == "-" && query.Has(key) {
		return query.Get(key)
	}
	return r.PathValue(key)
}

const (
	defaultLimit = 100
	maxLimit     = 10_000
)

// pageLimit returns the limit of a request, lowered to most.
func pageLimit(r *http.Request, most int) (int, error) {
	text := r.URL.Query().Get("limit")
	if text == "" {
		return defaultLimit, nil
	}
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 1 {
		return 0, invalid("limit: want a whole number from 1, not %.80q", text)
	}
	return min(limit, most), nil
}

func pageCursor(r *http.Request) (uint64, error) {
	_, cursor, err := pairCursor(r)
	return cursor, err
}

func nextCursor(cursor uint64) string {
	if cursor == 0 {
		return ""
	}
	return strconv.FormatUint(cursor, 10)
}

// pairCursor reads a cursor of two numbers, the first of which is left out if it is 0.
func pairCursor(r *http.Request) (first int64, second uint64, err error) {
	text := r.URL.Query().Get("cursor")
	before, after, isPair := strings.Cut(text, "_")
	if !isPair {
		before, after = "0", cmp.Or(text, "0")
	}
	a, firstErr := strconv.ParseUint(before, 10, 62)
	b, secondErr := strconv.ParseUint(after, 10, 62)
	if firstErr != nil || secondErr != nil {
		return 0, 0, invalid("cursor: want the next of an earlier page, not %.80q", text)
	}
	return int64(a), b, nil
}

func nextPair(first int64, second uint64) string {
	if first == 0 {
		return nextCursor(second)
	}
	return fmt.Sprintf("%d_%d", first, second)
}

// oneOf lets the empty value pass, which stands for any.
func oneOf[T ~string](name string, value T, choices ...T) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	return invalid("%s: want one of %v, not %.80q", name, choices, value)
}

package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// decode reads a JSON body of any content type. An empty body is an empty object.
func decode(r *http.Request, into any) error {
	data, err := io.ReadAll(r.Body)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return httpError(http.StatusRequestEntityTooLarge, "the body is larger than %d bytes (limits.message_bytes)", tooLarge.Limit)
	}
	if err != nil {
		return invalid("reading the body: %v", err)
	}
	if !utf8.Valid(data) { // The decoder would alter an ID or a payload in silence.
		return invalid("the body is not UTF-8")
	}
	if data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff"))); len(data) == 0 {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(into)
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
	text := r.URL.Query().Get("cursor")
	if text == "" {
		return 0, nil
	}
	cursor, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, invalid("cursor: want the next of an earlier page, not %.80q", text)
	}
	return cursor, nil
}

func nextCursor(cursor uint64) string {
	if cursor == 0 {
		return ""
	}
	return strconv.FormatUint(cursor, 10)
}

// oneOf lets the empty value pass, which stands for any.
func oneOf[T ~string](name string, value T, choices ...T) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	return invalid("%s: want one of %v, not %.80q", name, choices, value)
}

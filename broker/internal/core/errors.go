package core

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// The kinds of [Error], for [errors.Is].
var (
	ErrInvalid     = errors.New("invalid")
	ErrNotFound    = errors.New("not found")
	ErrConflict    = errors.New("conflict")
	ErrLimit       = errors.New("past a limit")
	ErrUnavailable = errors.New("unavailable")
)

// An Error is a refusal, in words for whoever asked.
type Error struct {
	Kind   error
	Reason string
}

func (e *Error) Error() string { return e.Reason }

func (e *Error) Unwrap() error { return e.Kind }

func refuse(kind error, format string, args ...any) error {
	return &Error{kind, fmt.Sprintf(format, args...)}
}

// quote shows a peer's text in a message, short and with no raw control bytes.
func quote(text string) string { return strconv.Quote(cut(text, 200)) }

// cut returns a copy of text of at most that many bytes, and splits no character.
func cut(text string, most int64) string {
	if end := int(most); len(text) > end {
		for end > 0 && int(most)-end < utf8.UTFMax-1 && !utf8.RuneStart(text[end]) {
			end--
		}
		text = text[:end]
	}
	return strings.Clone(text)
}

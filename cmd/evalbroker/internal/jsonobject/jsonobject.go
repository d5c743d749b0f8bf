// Package jsonobject reads the JSON objects that people write into files, and explains their mistakes.
package jsonobject

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
)

// A Member is one key of a JSON object, with its value.
type Member struct {
	Key   string
	Value json.RawMessage
}

// Members lists a valid JSON object in its own order. It refuses two keys that fold makes the
// same, where encoding/json would silently keep the last.
func Members(object []byte, fold func(key string) string) (all []Member, err error) {
	decoder, seen := json.NewDecoder(bytes.NewReader(object)), map[string]bool{}
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		m := Member{Key: token.(string)}
		if err := decoder.Decode(&m.Value); err != nil {
			return nil, err
		}
		key := fold(m.Key)
		if seen[key] {
			return nil, fmt.Errorf("the key %q is there twice", key)
		}
		seen[key] = true
		all = append(all, m)
	}
	return all, nil
}

// ExplainSyntax names the usual causes of a syntax error in the text of a JSON value.
func ExplainSyntax(err error, text []byte) error {
	at, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage)))
	if !ok || at.Error() != err.Error() {
		return err
	}
	before, rest := bytes.TrimSpace(text[:at.Offset-1]), text[at.Offset-1:]
	switch r, size := utf8.DecodeRune(rest); {
	case size > 1: // encoding/json shows only the first byte.
		return fmt.Errorf("invalid character %q (%U); JSON takes only straight quotes and plain spaces", r, r)
	case r == '#' || r == '/':
		return fmt.Errorf("%w; JSON has no comments", err)
	case r == '`':
		return fmt.Errorf("%w; remove the Markdown fence", err)
	case (r == '}' || r == ']') && bytes.HasSuffix(before, []byte(",")):
		return fmt.Errorf("%w; remove the comma before it", err)
	case bytes.HasPrefix(rest, []byte("NaN")) || bytes.HasPrefix(rest, []byte("Infinity")):
		return fmt.Errorf("%w; JSON has no NaN or Infinity", err)
	}
	return err
}

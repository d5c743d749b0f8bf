package submit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// The forms of JSON values that several keys take.
const (
	formText    = "a string"
	formList    = "a list of strings"
	formHeaders = `a list such as ["env=c"]`
)

// A member is one key of a JSON object, with its value.
type member struct {
	key   string
	value json.RawMessage
}

// members lists a valid JSON object in its own order. It refuses two keys that are the
// same after fold, where encoding/json would silently keep the last.
func members(object []byte, fold func(string) string) (all []member, err error) {
	decoder, seen := json.NewDecoder(bytes.NewReader(object)), map[string]bool{}
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		m := member{key: token.(string)}
		if err := decoder.Decode(&m.value); err != nil {
			return nil, err
		}
		key := fold(m.key)
		if seen[key] {
			return nil, fmt.Errorf("the key %q is there twice", key)
		}
		seen[key] = true
		all = append(all, m)
	}
	return all, nil
}

func readSwitch(value []byte) ([]string, error) {
	var on bool
	err := json.Unmarshal(value, &on)
	return []string{strconv.FormatBool(on)}, err
}

// readNumber takes any JSON number that is whole, since exporters write 5 as 5.0 or 5e0.
func readNumber(value []byte) ([]string, error) {
	var n int
	err := json.Unmarshal(plainNumber(value), &n)
	return []string{strconv.Itoa(n)}, err
}

// readText leaves the option out if its value is empty, even if a flag gives it.
func readText(value []byte) ([]string, error) {
	var text string
	err := json.Unmarshal(value, &text)
	return without("", []string{text}), err
}

func readList(value []byte) (list []string, err error) {
	err = json.Unmarshal(value, &list)
	return list, err
}

// keyedReader returns a function that reads an object of strings and numbers as NAME=VALUE
// pairs. The noun says what the names stand for.
func keyedReader(noun string) func([]byte) ([]string, error) {
	return func(value []byte) ([]string, error) { return readKeyed(value, noun) }
}

func readKeyed(value []byte, noun string) (pairs []string, err error) {
	if value[0] != '{' {
		return nil, json.Unmarshal(value, new(struct{})) // for an error that names the type
	}
	all, err := members(value, strings.Clone) // In these names, case matters.
	if err != nil {
		return nil, err
	}
	for _, m := range all {
		if strings.Contains(m.key, "=") {
			return nil, fmt.Errorf("%q is not a %s's name", m.key, noun)
		}
		text := string(plainNumber(m.value))
		switch m.value[0] {
		case '"':
			if err := json.Unmarshal(m.value, &text); err != nil {
				return nil, err
			}
		case '{', '[', 't', 'f', 'n':
			return nil, fmt.Errorf("want a number or a string for %q", m.key)
		}
		pairs = append(pairs, m.key+"="+text)
	}
	return pairs, nil
}

// plainNumber spells a number with no exponent or spare zeros, and leaves other values alone.
func plainNumber(data []byte) []byte {
	if n, err := strconv.ParseFloat(string(data), 64); err == nil {
		return strconv.AppendFloat(nil, n, 'f', -1, 64)
	}
	return data
}

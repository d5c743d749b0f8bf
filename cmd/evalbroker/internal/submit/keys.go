package submit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// A member is one key of a JSON object, with its value.
type member struct {
	key   string
	value json.RawMessage
}

// members lists a valid JSON object in its own order. It refuses a key that is there twice,
// in any letter case, where encoding/json would silently keep the last.
func members(object []byte) (all []member, err error) {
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
		key := strings.ToLower(m.key)
		if seen[key] {
			return nil, fmt.Errorf("the key %q is there twice", key)
		}
		seen[key] = true
		all = append(all, m)
	}
	return all, nil
}

// keysOf lists the keys of a job file.
func keysOf(options []option) []string {
	keys := []string{"id", "headers", "payload"}
	for _, o := range options {
		keys = append(keys, o.Name)
	}
	return keys
}

// unknownKey suggests the right key for one that is a plural, or is spelt as its flag is.
func unknownKey(given string, options []option) error {
	stem := func(key string) string {
		return strings.TrimSuffix(strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(key)), "s")
	}
	keys := keysOf(options)
	if i := slices.IndexFunc(keys, func(key string) bool { return stem(key) == stem(given) }); i >= 0 {
		return fmt.Errorf("unknown field %q; write %q", given, keys[i])
	}
	return fmt.Errorf("unknown field %q", given)
}

package submit

import (
	"fmt"
	"slices"
	"strings"
)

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

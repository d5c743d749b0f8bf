package config

import (
	"strings"
	"testing"
)

func TestARuleIsCheckedUnderEitherPrefix(t *testing.T) {
	for option, want := range map[string]string{
		"eb.priority=1": "",
		"eb.after=j1":   "belongs to one job",
		"eb.parent=j1":  "belongs to one job",
		"eb.colour=red": "no such option",
	} {
		err := checkOptions([]string{option})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", option, err, want)
		}
	}
}

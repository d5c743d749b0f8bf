package terminal

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestJSONLinesAreSafeForATerminalAndKeepTheirText(t *testing.T) {
	const text = "\x1b\x7f\u009b\u202e\n\\x žluť"
	var out strings.Builder
	var back string
	if err := PrintJSON(&out, text); err != nil || strings.ContainsAny(out.String(), "\x1b\x7f\u009b\u202e") {
		t.Fatalf("printed %q, %v", out.String(), err)
	}
	if err := json.Unmarshal([]byte(out.String()), &back); err != nil || back != text {
		t.Errorf("%s came back as %q, %v", out.String(), back, err)
	}
}

package protocol_test

import (
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

func TestDurationsMayHaveDays(t *testing.T) {
	for text, want := range map[string]time.Duration{"90s": 90 * time.Second, "1d": 24 * time.Hour, " 1D 12h ": 36 * time.Hour} {
		if got, err := protocol.ParseDuration(text); got != want || err != nil {
			t.Errorf("%q is %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "5", "d", "1d2", "-1d", "1h1d", "1M", "1d-1h", "99999d"} {
		if got, err := protocol.ParseDuration(text); err == nil {
			t.Errorf("%q was taken for %v", text, got)
		}
	}
}

package core_test

import (
	"strings"
	"testing"
)

func TestARejectStaysSmallWhateverItQuotes(t *testing.T) {
	header := "env=" + strings.Repeat("x", 9000)
	runScript(t, t.Name(), []string{
		"config limits: {id_bytes: 16KiB}",
		"ignore monitor",
		"wait 61s",
		`c1 > eval j1 ` + header + ` ""`,
		"c1 < ack",
		`c1 < reject "` + ("No worker available for given headers: " + header)[:4096] + `"`,
	}, 0)
}

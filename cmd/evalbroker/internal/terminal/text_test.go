package terminal

import (
	"strings"
	"testing"
)

func TestTextIsTheSameHoweverItIsSplit(t *testing.T) {
	for given, want := range map[string]string{
		"":                     "",
		"a\tb\n\nž😀":           "a\tb\n\nž😀\n",
		"a\r\n\r\nb\r\n":       "a\n\nb\n",
		"10%\r20%\r":           "10%\n20%\n",
		"\x1b[2J\u202e\u009b.": `\x1b[2J\u202e\u009b.` + "\n",
		"\xff\xf0\x9f":         `\xff\xf0\x9f` + "\n",
	} {
		for size := 1; size <= max(1, len(given)); size++ {
			var screen, pipe strings.Builder
			for _, text := range []*Text{{out: &screen, last: '\n'}, NewText(&pipe)} {
				for rest := given; rest != ""; rest = rest[min(size, len(rest)):] {
					_, _ = text.Write([]byte(rest[:min(size, len(rest))]))
				}
				_ = text.EndLine()
			}
			if screen.String() != want || pipe.String() != given {
				t.Errorf("%q in pieces of %d: a terminal got %q, and a pipe %q", given, size, &screen, &pipe)
			}
		}
	}
}

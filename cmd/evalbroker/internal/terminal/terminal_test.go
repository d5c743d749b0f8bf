package terminal

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestClean(t *testing.T) {
	for text, want := range map[string]string{
		`plain 'a' "b" c\d`:     `plain 'a' "b" c\d`,
		"žluť 日本 👩\u200d🔬 שלום": "žluť 日本 👩\u200d🔬 שלום",
		"\x1b[2J\a":             `\x1b[2J\a`,
		"a\r\nb\tc\x00\x7f":     `a\r\nb\tc\x00\x7f`,
		"\u009b\x9b\xff":        `\u009b\x9b\xff`,
		"a\u202eb\u2066\u2028":  `a\u202eb\u2066\u2028`,
	} {
		if got := Clean(text); got != want {
			t.Errorf("Clean(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestCleanLeavesNoControlInAnyBytes(t *testing.T) {
	for seed := range 500 {
		clean := Clean(string(rapid.SliceOf(rapid.Byte()).Example(seed)))
		if !utf8.ValidString(clean) || strings.ContainsFunc(clean, unicode.IsControl) || Clean(clean) != clean {
			t.Errorf("seed %d: %q", seed, clean)
		}
	}
}

func TestTableAlignsByScreenWidth(t *testing.T) {
	var out strings.Builder
	table := NewTable(&out, "ID", "N", "NOTE")
	table.Row("日本語", 1, "a\nb")
	table.Row("e\u0301", 200, "")
	first := table.Flush()
	table.Row("x", 3)
	want := "ID      N    NOTE\n" +
		"日本語  1    a\\nb\n" +
		"e\u0301       200\n" +
		"x       3\n"
	if second := table.Flush(); first != nil || second != nil || out.String() != want {
		t.Errorf("got %v, %v and\n%swant\n%s", first, second, &out, want)
	}
}

func TestProgressIsSilentOffATerminal(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "out"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	bar := NewProgress(file, "jobs", 2)
	bar.Add(1)
	bar.Clear()
	bar.Close()
	if written, err := os.ReadFile(file.Name()); err != nil || len(written) > 0 {
		t.Errorf("got %q, %v", written, err)
	}
}

func TestANarrowStatusLosesWholeNotes(t *testing.T) {
	notes := []string{"about 7s left", "3 failed", "240 succeeded", "4 running", "353 queued"}
	for width, want := range map[int]string{
		119: "███████░░░░░░░░░░░░ 243/600 done: about 7s left, 3 failed, 240 succeeded, 4 running, 353 queued",
		79:  "█████░░░░░░░░ 243/600 done: about 7s left, 3 failed, 240 succeeded, 4 running",
		30:  "████░░░░░░ 243/600 done",
		5:   "████░",
	} {
		if got := statusBar(243, 600, notes, width); got != want {
			t.Errorf("in %d columns: got %q, want %q", width, got, want)
		}
	}
}

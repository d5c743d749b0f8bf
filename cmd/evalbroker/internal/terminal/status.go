package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

// A Status shows progress that may also go back, or whose total may change. On a terminal it is
// one line with a bar. Elsewhere it is a plain line for each change, at most one in a period.
type Status struct {
	out    io.Writer
	period time.Duration
	shown  string
	at     time.Time
}

// NewStatus returns a status that shows nothing yet.
func NewStatus(out io.Writer, period time.Duration) *Status { return &Status{out: out, period: period} }

// Show replaces what is shown. Total must be positive. A narrow terminal loses the last notes.
func (s *Status) Show(done, total int, notes []string) {
	if !Is(s.out) {
		if line := statusLine(done, total, notes); line != s.shown && time.Since(s.at) >= s.period {
			s.shown, s.at = line, time.Now()
			fmt.Fprintln(s.out, line)
		}
		return
	}
	width, _, err := term.GetSize(int(s.out.(*os.File).Fd()))
	if err != nil || width < 2 {
		width = 80
	}
	fmt.Fprint(s.out, "\r", statusBar(done, total, notes, width-1), "\x1b[K") // A line that wraps could not be redrawn.
}

func statusLine(done, total int, notes []string) string {
	return strings.TrimSuffix(fmt.Sprintf("%d/%d done: %s", done, total, Clean(strings.Join(notes, ", "))), ": ")
}

// statusBar leaves out whole notes, since a number that is cut would be a wrong one.
func statusBar(done, total int, notes []string, width int) string {
	cells := min(30, max(10, width/6))
	full := cells * done / total
	for ; ; notes = notes[:len(notes)-1] {
		bar := []rune(strings.Repeat("█", full) + strings.Repeat("░", cells-full) + " " + statusLine(done, total, notes))
		if len(bar) <= width || len(notes) == 0 {
			return string(bar[:min(len(bar), width)])
		}
	}
}

// Clear erases the bar, so that a line can be printed.
func (s *Status) Clear() {
	if Is(s.out) {
		fmt.Fprint(s.out, "\r\x1b[K")
	}
}

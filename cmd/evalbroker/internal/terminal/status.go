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

// Show replaces what is shown. Total must be positive.
func (s *Status) Show(done, total int, note string) {
	line := fmt.Sprintf("%d/%d done: %s", done, total, Clean(note))
	if !Is(s.out) {
		if line != s.shown && time.Since(s.at) >= s.period {
			s.shown, s.at = line, time.Now()
			fmt.Fprintln(s.out, line)
		}
		return
	}
	width, _, err := term.GetSize(int(s.out.(*os.File).Fd()))
	if err != nil || width < 2 {
		width = 80
	}
	cells := min(30, max(10, width/6))
	full := cells * done / total
	bar := []rune(strings.Repeat("█", full) + strings.Repeat("░", cells-full) + " " + line)
	fmt.Fprint(s.out, "\r", string(bar[:min(len(bar), width-1)]), "\x1b[K") // A line that wraps could not be redrawn.
}

// Clear erases the bar, so that a line can be printed.
func (s *Status) Clear() {
	if Is(s.out) {
		fmt.Fprint(s.out, "\r\x1b[K")
	}
}

package terminal

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

// A Progress is a bar that is drawn only on a terminal. It is safe for
// concurrent use. A failure to draw it is no failure of the work, and is ignored.
type Progress struct {
	bar *progressbar.ProgressBar // nil off a terminal
}

// NewProgress starts a bar of total steps, or a spinner if total is not positive.
func NewProgress(out io.Writer, label string, total int) *Progress {
	if !Is(out) {
		return &Progress{}
	}
	if total <= 0 {
		total = -1
	}
	return &Progress{bar: progressbar.NewOptions(total,
		progressbar.OptionSetWriter(out),
		progressbar.OptionSetDescription(Clean(label)),
		progressbar.OptionShowCount(),
		progressbar.OptionFullWidth(),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionClearOnFinish(),
	)}
}

// Add advances the bar.
func (p *Progress) Add(steps int) {
	if p.bar != nil {
		_ = p.bar.Add(steps)
	}
}

// Clear erases the bar so that a line can be printed. It returns with a later Add.
func (p *Progress) Clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

// Close erases the bar for good.
func (p *Progress) Close() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}

package terminal

import (
	"encoding/csv"
	"io"

	"github.com/evalbroker/evalbroker/protocol/api"
)

// A CSV writes rows that are safe to open in a spreadsheet: a cell that would be read as a
// formula gets a ' in front. On a terminal, cells are cleaned too.
type CSV struct {
	out   *csv.Writer
	clean bool
}

// NewCSV starts the output. The caller calls [CSV.Flush] after the last row.
func NewCSV(out io.Writer) *CSV { return &CSV{csv.NewWriter(out), Is(out)} }

// Row writes one row.
func (c *CSV) Row(cells ...string) error {
	safe := make([]string, len(cells))
	for i, cell := range cells {
		if c.clean {
			cell = Clean(cell)
		}
		safe[i] = api.SpreadsheetCell(cell)
	}
	return c.out.Write(safe)
}

// Flush writes what is buffered.
func (c *CSV) Flush() error {
	c.out.Flush()
	return c.out.Error()
}

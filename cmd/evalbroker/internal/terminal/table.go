package terminal

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/rivo/uniseg"
)

// A Table aligns rows by the width that their cells take on a screen.
// (text/tabwriter counts code points, which is wrong for CJK, emoji and accents.)
type Table struct {
	out    io.Writer
	rows   [][]string
	widths []int
}

// NewTable starts a table, with a line of headings if any are given.
func NewTable(out io.Writer, headings ...string) *Table {
	t := &Table{out: out}
	if len(headings) > 0 {
		t.add(headings)
	}
	return t
}

// Row adds a row. Each cell is formatted as by [fmt.Sprint], then cleaned.
func (t *Table) Row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = Clean(fmt.Sprint(cell))
	}
	t.add(texts)
}

func (t *Table) add(row []string) {
	for i, cell := range row {
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], uniseg.StringWidth(cell))
	}
	t.rows = append(t.rows, row)
}

// Flush writes the rows added since the last Flush. Columns never narrow, so a
// table may be written a page at a time.
func (t *Table) Flush() error {
	const gap = 2
	out := bufio.NewWriter(t.out)
	for _, row := range t.rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(cell + strings.Repeat(" ", t.widths[i]-uniseg.StringWidth(cell)+gap))
		}
		fmt.Fprintln(out, strings.TrimRight(line.String(), " "))
	}
	t.rows = nil
	return out.Flush()
}

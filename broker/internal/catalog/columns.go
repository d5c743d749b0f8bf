package catalog

import (
	"bufio"
	"cmp"
	"context"
	"encoding/csv"
	"encoding/json"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/broker/internal/core/views"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// A table's own columns stand before and after the fields of the jobs' rows.
var (
	firstColumns = []string{"id", "index"}
	lastColumns  = []string{
		"state", "result", "message", "exit_code", "signal", "limit", "attempts", "worker", "submitted_at", "started_at", "finished_at",
		"waited_seconds", "ran_seconds", "cpu_seconds", "peak_memory", "output", "note",
	}
)

const mostColumns, mostColumnBytes = 2000, 1 << 20

// columns are the fields of the jobs' rows, each with the first place at which it appears.
type columns struct {
	first map[string]place
	bytes int
}

type place struct {
	row   key
	field int
}

func (a place) compare(b place) int {
	return cmp.Or(cmp.Compare(a.row.index, b.row.index), cmp.Compare(a.row.seq, b.row.seq), a.field-b.field)
}

// eachField visits the members of a JSON object in their order. Any other text is one field, named row.
func eachField(row string, visit func(name string, value json.RawMessage)) {
	if row == "" {
		return
	}
	decoder := json.NewDecoder(strings.NewReader(row))
	if open, _ := decoder.Token(); open != json.Delim('{') || !json.Valid([]byte(row)) {
		value, _ := json.Marshal(row)
		visit("row", value)
		return
	}
	for decoder.More() { // It is valid, so nothing fails.
		var value json.RawMessage
		name, _ := decoder.Token()
		_ = decoder.Decode(&value)
		visit(name.(string), value)
	}
}

func (c *columns) learn(row string, k key) error {
	if c.first == nil {
		c.first = map[string]place{}
	}
	at := place{row: k}
	eachField(row, func(name string, _ json.RawMessage) {
		before, known := c.first[name]
		if !known {
			c.bytes += len(name)
		}
		if at.field++; !known || at.compare(before) < 0 {
			c.first[name] = at
		}
	})
	if len(c.first) > mostColumns || c.bytes > mostColumnBytes {
		return refusal.New(refusal.ErrLimit, "The jobs' rows have more than %d different fields, or 1 MiB of names; narrow the filter.", mostColumns)
	}
	return nil
}

// headings returns the names of all columns, and the column of each field of a row. A field
// that has the name of one of the table's own columns gets "row." in front.
func (c *columns) headings() (names []string, columnOf map[string]int) {
	var fields []string
	for name := range c.first {
		fields = append(fields, name)
	}
	slices.SortFunc(fields, func(a, b string) int { return c.first[a].compare(c.first[b]) })
	names, columnOf = slices.Clone(firstColumns), map[string]int{}
	for _, field := range fields {
		name := field
		if lower := strings.ToLower(field); slices.Contains(firstColumns, lower) || slices.Contains(lastColumns, lower) {
			for slices.Contains(fields, name) {
				name = "row." + name
			}
		}
		columnOf[field], names = len(names), append(names, name)
	}
	return append(names, lastColumns...), columnOf
}

// fill sets each cell to nil, a string, a number, or a row's value in JSON.
func fill(cells []any, job views.Listed, columnOf map[string]int) {
	clear(cells)
	if job.Request != "" {
		index, row := indexAndRow(job.Request)
		cells[0], cells[1] = job.ID, orNil(index)
		if n, err := strconv.ParseUint(index, 10, 64); err == nil {
			cells[1] = n
		}
		eachField(row, func(name string, value json.RawMessage) {
			if column, known := columnOf[name]; known {
				cells[column] = value
			}
		})
	}
	var first, last api.Attempt
	if n := len(job.Attempts); n > 0 {
		first, last = job.Attempts[0], job.Attempts[n-1]
	}
	var exitCode, cpu, result, output any
	if last.ExitCode != nil {
		exitCode = *last.ExitCode
	}
	if last.ExitCode != nil || last.Signal != 0 {
		cpu = math.Round(last.CPUSeconds*1e6) / 1e6
	}
	if !job.FinishedAt.IsZero() && job.ResultGone == "" {
		result = job.Result
	}
	if job.Output != nil {
		output = job.Output.Sum
	}
	copy(cells[len(cells)-len(lastColumns):], []any{
		string(job.State), result, orNil(job.Message), exitCode, orNil(last.Signal), orNil(last.Limit), last.Number, orNil(job.Worker),
		moment(job.SubmittedAt), moment(first.StartedAt), moment(job.FinishedAt),
		between(job.SubmittedAt, first.StartedAt), between(last.StartedAt, last.EndedAt), cpu, orNil(last.PeakMemory), output, orNil(noteOn(job.Job)),
	})
}

func noteOn(job api.Job) string {
	switch {
	case job.ResultGone != "":
		return job.ResultGone
	case job.ResultCut:
		return "The result is cut: it was longer than limits.result_bytes."
	case job.Waiting != nil:
		return job.Waiting.Reason
	}
	return ""
}

func orNil[T comparable](value T) any {
	var zero T
	if value == zero {
		return nil
	}
	return value
}

func moment(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return t.UTC().Format("2006-01-02T15:04:05.000Z")
}

func between(start, end time.Time) any {
	if start.IsZero() || end.IsZero() {
		return nil
	}
	return float64(max(0, end.Sub(start)).Milliseconds()) / 1000
}

// Write writes the table. After an error, what it wrote is a part of it.
func (t *Table) Write(ctx context.Context, w io.Writer, format api.Format) error {
	out := bufio.NewWriterSize(w, 64<<10)
	names, columnOf := t.columns.headings()
	write := jsonLines(out, names)
	if format == api.CSV {
		write = csvRows(out, names)
	}
	cells := make([]any, len(names))
	err := t.each(ctx, func(job views.Listed) error {
		fill(cells, job, columnOf)
		return write(cells)
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

// jsonLines gives every object all the columns, in their order.
func jsonLines(out *bufio.Writer, names []string) func([]any) error {
	prefixes := make([]string, len(names))
	for i, name := range names {
		quoted, _ := json.Marshal(name)
		prefixes[i] = "," + string(quoted) + ":"
	}
	prefixes[0] = "{" + prefixes[0][1:]
	var line []byte
	return func(cells []any) error {
		line = line[:0]
		for i, cell := range cells {
			value, err := json.Marshal(cell)
			if err != nil {
				return err
			}
			line = append(append(line, prefixes[i]...), value...)
		}
		_, err := out.WriteString(strings.ToValidUTF8(string(line), "\ufffd") + "}\n")
		return err
	}
}

func csvRows(out *bufio.Writer, names []string) func([]any) error {
	rows, texts := csv.NewWriter(out), make([]string, len(names)) // It shares the buffer, and so needs no Flush.
	write := func(cell func(int) string) error {
		for i := range texts {
			texts[i] = api.SpreadsheetCell(strings.ToValidUTF8(cell(i), "\ufffd"))
		}
		return rows.Write(texts)
	}
	_ = write(func(i int) string { return names[i] }) // The buffer keeps its error.
	return func(cells []any) error { return write(func(i int) string { return textOf(cells[i]) }) }
}

// textOf leaves out the line end with which most programs end their output.
func textOf(cell any) string {
	switch value := cell.(type) {
	case nil:
		return ""
	case string:
		return strings.TrimSuffix(strings.TrimSuffix(value, "\n"), "\r")
	case json.RawMessage:
		var text string
		if json.Unmarshal(value, &text) != nil {
			return string(value)
		}
		return text
	}
	number, _ := json.Marshal(cell)
	return string(number)
}

package operator

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
)

// rawInJSON is the control characters that encoding/json leaves as they are.
var rawInJSON = regexp.MustCompile(`[\x7f-\x{9f}\x{61c}\x{200e}\x{200f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

// printJSON writes one line that is safe for a terminal.
func (o *operator) printJSON(value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(o.out, rawInJSON.ReplaceAllStringFunc(string(data), func(control string) string {
		return fmt.Sprintf(`\u%04x`, []rune(control)[0])
	}))
	return err
}

// say prints a value as JSON, or a line about it.
func (o *operator) say(value any, format string, args ...any) error {
	if o.json {
		return o.printJSON(value)
	}
	_, err := fmt.Fprintln(o.out, terminal.Clean(fmt.Sprintf(format, args...)))
	return err
}

// notice tells the user something on standard error, apart from the command's output.
func (o *operator) notice(format string, args ...any) {
	fmt.Fprintln(o.errOut, "evalbroker:", terminal.Clean(fmt.Sprintf(format, args...)))
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// A listing shows items of one kind as a table, or in JSON as the API does.
type listing[T any] struct {
	key      string
	headings []string
	row      func(T) []any
}

// print shows the first items, or all of them if limit is 0, and says if there are more.
func (l listing[T]) print(o *operator, items iter.Seq2[T, error], limit int) error {
	shown, more := []T{}, false
	for item, err := range items {
		if err != nil {
			return err
		}
		more = limit > 0 && len(shown) == limit
		if more {
			break
		}
		shown = append(shown, item)
	}
	if more {
		defer fmt.Fprintf(o.errOut, "There are more %s; --limit 0 shows all.\n", l.key)
	}
	if o.json {
		return o.printJSON(map[string]any{l.key: shown})
	}
	table := terminal.NewTable(o.out, l.headings...)
	for _, item := range shown {
		table.Row(l.row(item)...)
	}
	return table.Flush()
}

// listed makes a list that came whole look like one that comes in pages.
func listed[T any](items []T, err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err != nil {
			var none T
			yield(none, err)
			return
		}
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

// A sheet is labelled values, of which the empty ones are left out.
type sheet struct{ *terminal.Table }

func newSheet(out io.Writer) sheet { return sheet{terminal.NewTable(out)} }

func (s sheet) field(label string, values ...string) {
	for _, value := range values {
		if value != "" {
			s.Row(label, value)
			label = ""
		}
	}
}

func orDash(text string) string { return cmp.Or(text, "-") }

// inCell shortens free text, so that one long message does not wrap a whole table. It keeps
// more of the end than of the start, since a job prints the cause of its failure last.
func inCell(text string) string {
	const most, start = 80, 24
	if runes := []rune(text); len(runes) > most {
		return string(runes[:start]) + "…" + string(runes[len(runes)-(most-start-1):])
	}
	return orDash(text)
}

// roughly keeps the two largest units of a duration.
func roughly(d time.Duration) string {
	switch d = max(d, 0); {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Hour:
		return d.Round(time.Second).String()
	}
	return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
}

func roughSeconds(seconds float64) string {
	return roughly(time.Duration(seconds * float64(time.Second)))
}

// moment shows a time in the local zone, or nothing for the zero time.
func moment(t time.Time) string {
	switch {
	case t.IsZero():
		return ""
	case time.Until(t) > 0:
		return fmt.Sprintf("%s (in %s)", t.Local().Format(time.DateTime), roughly(time.Until(t)))
	}
	return fmt.Sprintf("%s (%s ago)", t.Local().Format(time.DateTime), roughly(time.Since(t)))
}

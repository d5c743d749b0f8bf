package operator

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func resultsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "results",
		Short: "Print a row for each job of a batch, or of any filter",
		Long: `Print a row for each job, live ones too: its ID, its index, the fields of its --each row,
its state and its result. A batch is in the order of its index.

--csv and --json (one object a line) have whole results, and also times and use. The CSV is
safe to open in a spreadsheet. If the table breaks off, the command fails.`,
		Example: "  evalbroker results --batch sweep --csv > sweep.csv\n  evalbroker results --tenant ann --state failed --since 2h",
		Args:    cobra.MatchAll(cobra.NoArgs, func(cmd *cobra.Command, _ []string) error { return noEmptyFilter(cmd) }),
	}
	filter := filterFlags(cmd, "queued", "running", "succeeded", "failed", "cancelled")
	asCSV := cmd.Flags().Bool("csv", false, "print CSV")
	operate(cmd, nil, func(ctx context.Context, o *operator, _ []string) error {
		format := api.JSONLines
		if *asCSV {
			format = api.CSV
		}
		results, err := o.client.Results(ctx, *filter, format)
		if err != nil {
			return err
		}
		defer results.Close()
		if results.Forgotten > 0 {
			defer o.notice("the history has forgotten %s of this batch, which have no row", counted(results.Forgotten, "job"))
		}
		if !*asCSV && !o.json {
			return printResults(o, results)
		}
		text := terminal.NewText(o.out)
		_, err = io.Copy(text, results)
		return cmp.Or(err, text.EndLine())
	})
	cmd.MarkFlagsMutuallyExclusive("csv", "json")
	return cmd
}

// shownColumns follow those that stand before state, which are the job's ID, index and row.
var shownColumns = []string{"state", "exit_code", "ran_seconds", "result", "message", "note"}

// printResults writes a page at a time, so that its memory does not grow with the table.
func printResults(o *operator, results *api.Results) error {
	const page = 1000
	rows, table := json.NewDecoder(results), terminal.NewTable(o.out)
	for n := range results.Rows {
		names, values, err := readRow(rows)
		if err != nil {
			return errors.Join(err, table.Flush())
		}
		var headings, cells []any
		for _, name := range slices.Concat(names[:max(0, slices.Index(names, "state"))], shownColumns) {
			headings, cells = append(headings, strings.ToUpper(name)), append(cells, inCell(strings.TrimSpace(values[name])))
		}
		if n == 0 {
			table.Row(headings...)
		}
		table.Row(cells...)
		if n%page == page-1 {
			if err := table.Flush(); err != nil {
				return err
			}
		}
	}
	return table.Flush()
}

// readRow returns an object's keys in their order, and its values as text.
func readRow(rows *json.Decoder) (names []string, values map[string]string, err error) {
	values = map[string]string{}
	for _, err = rows.Token(); err == nil && rows.More(); {
		var key json.Token
		var value json.RawMessage
		if key, err = rows.Token(); err == nil {
			err = rows.Decode(&value)
		}
		name, _ := key.(string)
		var text string
		if json.Unmarshal(value, &text) != nil {
			text = string(value)
		}
		names, values[name] = append(names, name), text
	}
	if err == nil {
		_, err = rows.Token()
	}
	return names, values, err
}

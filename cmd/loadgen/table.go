//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// A table holds each round's value of each cell.
type table struct {
	options
	rows   []row
	kinds  []string
	values map[cell][]float64
}

func tableCommand(ctx context.Context, args []string, out, notes io.Writer) error {
	t := table{values: map[cell][]float64{}}
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	flags := t.flags("loadgen table", notes)
	rounds := flags.Int("rounds", 5, "interleaved rounds, of which each cell shows the median")
	rowList := flags.String("rows", strings.Join(names, ","), "the rows to measure; postgres needs -postgres")
	kindList := flags.String("kinds", strings.Join(kinds, ","), "the servers to measure; peers are looked for on PATH")
	if err := t.parse(flags, args); err != nil {
		return err
	}
	if *rounds < 1 {
		return errors.New("-rounds must be above 0")
	}
	chosenRows, rowErr := choose("-rows", *rowList, names)
	chosenKinds, kindErr := choose("-kinds", *kindList, kinds)
	if err := errors.Join(rowErr, kindErr); err != nil {
		return err
	}
	t.rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool {
		return !slices.Contains(chosenRows, r.name) || r.name == postgresRow && t.postgres == ""
	})
	if err := t.findServers(chosenKinds, notes); err != nil {
		return err
	}
	err := t.fill(ctx, *rounds, notes)
	if len(t.values) == 0 {
		return cmp.Or(err, errors.New("no installed server of -kinds can run a row of -rows"))
	}
	return errors.Join(err, t.print(out))
}

func choose(flag, list string, known []string) ([]string, error) {
	chosen := strings.Fields(strings.ToLower(strings.ReplaceAll(list, ",", " ")))
	for _, name := range chosen {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%s: %q is not one of %s", flag, name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(known), func(name string) bool { return !slices.Contains(chosen, name) }), nil
}

func (t *table) findServers(chosen []string, notes io.Writer) error {
	for _, kind := range chosen {
		switch _, err := t.trial(rows[0], kind).executable(); {
		case err == nil:
			t.kinds = append(t.kinds, kind)
		case kind == evalbroker:
			return fmt.Errorf("-bin: %w", err)
		default:
			_, _ = fmt.Fprintf(notes, "leaving out %s: %v\n", kind, err)
		}
	}
	return nil
}

func (t *table) trial(r row, kind string) options {
	o := t.options
	o.kind, o.workload = kind, "steady"
	if kind != evalbroker {
		o.bin = ""
	}
	if r.name != postgresRow {
		o.postgres = ""
	}
	r.set(&o)
	return o
}

// fill goes on past a trial that fails, and returns all the failures.
func (t *table) fill(ctx context.Context, rounds int, notes io.Writer) (failures error) {
	for round := range rounds {
		for _, r := range t.rows {
			for i := range t.kinds {
				// Each round starts with another server, so that none always follows the same one.
				kind := t.kinds[(i+round)%len(t.kinds)]
				if !slices.Contains(r.kinds, kind) {
					continue
				}
				f, err := measure(ctx, t.trial(r, kind), notes)
				if ctx.Err() != nil {
					return errors.Join(failures, ctx.Err())
				}
				if err != nil {
					failures = errors.Join(failures, fmt.Errorf("%s on %s: %w", r.name, kind, err))
				}
				_, _ = fmt.Fprintf(notes, "round %d of %d: %s on %s:%s\n", round+1, rounds, r.name, kind, t.record(r, kind, f, err == nil))
			}
		}
	}
	return failures
}

// record keeps a failed trial as NaN, so that the rounds that passed cannot hide it.
func (t *table) record(r row, kind string, f figures, ok bool) (summary string) {
	for _, figure := range r.figures {
		c, value := cell{r.name, kind, figure}, f[figure]
		if !ok {
			value = math.NaN()
		}
		t.values[c] = append(t.values[c], value)
		summary += " " + figure + "=" + format(value)
	}
	return summary
}

func (t *table) print(out io.Writer) error {
	t.kinds = slices.DeleteFunc(t.kinds, func(kind string) bool {
		return !slices.ContainsFunc(t.rows, func(r row) bool { return slices.Contains(r.kinds, kind) })
	})
	lines := []string{"row\tfigure\t" + strings.Join(t.kinds, "\t")}
	for _, r := range t.rows {
		for _, figure := range r.figures {
			line := r.name + "\t" + figure
			for _, kind := range t.kinds {
				text := "-"
				if values := t.values[cell{r.name, kind, figure}]; values != nil {
					text = format(median(values))
				}
				line += "\t" + text
			}
			lines = append(lines, line)
		}
	}
	if verdicts := t.verdicts(); verdicts != nil {
		lines = append(append(lines, "", "evalbroker\tmeasured\ttarget"), verdicts...)
	}
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	_, err := fmt.Fprintln(w, strings.Join(lines, "\n"))
	return errors.Join(err, w.Flush())
}

// verdicts has a line for each target whose cells were measured.
func (t *table) verdicts() (lines []string) {
	for _, target := range targets {
		var others []float64
		for _, c := range target.against {
			if values := t.values[c]; values != nil {
				others = append(others, median(values))
			}
		}
		if t.values[target.ours] == nil || target.against != nil && others == nil {
			continue
		}
		value := median(t.values[target.ours])
		if others != nil {
			value /= slices.Max(others)
		}
		lines = append(lines, target.label+"\t"+format(value)+"\t"+target.verdict(value))
	}
	return lines
}

func (t target) verdict(value float64) string {
	if t.bound == 0 {
		return "-"
	}
	words, met := "at least ", value >= t.bound
	if t.atMost {
		words, met = "at most ", value <= t.bound
	}
	if !met {
		return words + format(t.bound) + ": MISSED"
	}
	return words + format(t.bound) + ": met"
}

// median is NaN if any value is.
func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	if math.IsNaN(sorted[0]) {
		return sorted[0]
	}
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// format keeps three significant digits, or every digit before the point.
func format(value float64) string {
	switch {
	case math.IsNaN(value):
		return "failed"
	case math.Abs(value) >= 100:
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

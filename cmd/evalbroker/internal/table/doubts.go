package table

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A doubt is a kind of value that a spreadsheet writes, and that a program is unlikely to want.
type doubt struct {
	pattern *regexp.Regexp
	problem string
}

var (
	commonDoubts = []doubt{
		{regexp.MustCompile(`^[\pZ\t].*$|^.*[\pZ\t]$`), "starts or ends with a space"},
		{regexp.MustCompile(`\S[\x{a0}\x{202f}]\S`), "has a no-break space, which only looks like a space"},
		{regexp.MustCompile(`^#(N/A|REF!|DIV/0!|VALUE!|NAME\?|NUM!|NULL!)$`), "is a spreadsheet's error"},
		{regexp.MustCompile(`^\d[.,]\d+E\+[1-9]\d$`), "may be a long number that a spreadsheet has rounded"},
	}
	// decimalComma is for files with semicolons, which spreadsheets save where that is the custom.
	decimalComma = doubt{regexp.MustCompile(`^-?\d+(\.\d{3})*,\d+(E[-+]\d+)?$`), "has a decimal comma"}

	number     = regexp.MustCompile(`^-?\d+([.,]\d+)?$`)
	noUnit     = regexp.MustCompile(`^(|-|\[.*\]|\(.*\))$`)
	totalLabel = regexp.MustCompile(`^(grand |sub)?totals?:?$`)
)

// A reviewer looks through a CSV file for rows and values that are probably not meant as data.
// It changes none of them.
type reviewer struct {
	note   func(string)
	doubts []doubt // those that have not been noted yet

	rows int
	last Row
}

func newReviewer(separator rune, note func(string)) *reviewer {
	r := &reviewer{note: note, doubts: slices.Clone(commonDoubts)}
	if separator == ';' {
		r.doubts = append(r.doubts, decimalComma)
	}
	return r
}

func (r *reviewer) header(cells []string, line int) {
	if number.MatchString(cells[0]) {
		r.note(fmt.Sprintf("line %d starts with a number, and is still taken as the names of the columns. If it is data, add a header above it", line))
	}
}

func (r *reviewer) row(row Row) {
	r.rows, r.last = r.rows+1, row
	if r.rows == 1 && noUnit.MatchString(row.Values[0]) && !slices.ContainsFunc(row.Values, number.MatchString) {
		r.note(fmt.Sprintf("line %d looks like a row of units, and is still taken as data. If it is part of the header, remove it", row.Line))
	}
	r.doubts = slices.DeleteFunc(r.doubts, func(d doubt) bool {
		i := slices.IndexFunc(row.Values, d.pattern.MatchString)
		if i >= 0 {
			r.note(fmt.Sprintf("line %d: the value %.40q %s. Such values are kept as they are", row.Line, row.Values[i], d.problem))
		}
		return i >= 0
	})
}

// end refuses a last row that is labelled as a total and leaves cells empty, as a row of sums does.
func (r *reviewer) end() error {
	if r.rows < 2 || !totalLabel.MatchString(plainName(r.last.Values[0])) {
		return nil
	}
	label := strings.TrimSpace(r.last.Values[0])
	if slices.Contains(r.last.Values, "") {
		return onLine(r.last.Line, fmt.Errorf("the last row, %q, looks like sums: remove it, or move it up if it is data", label))
	}
	r.note(fmt.Sprintf("line %d: the last row, %q, is taken as data. If it holds sums, remove it", r.last.Line, label))
	return nil
}

package table

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// readCSV takes the first row that is not empty as the header.
func readCSV(in io.Reader, sample []byte, note func(string), emit func(Row) bool) error {
	d, err := findDialect(sample)
	if err != nil {
		return err
	}
	if d.skipped > 0 {
		if _, err := io.CopyN(io.Discard, in, int64(d.skipped-1)); err != nil { // Its line end stays, to be counted.
			return err
		}
	}
	bounded := &io.LimitedReader{R: in}
	reader := csv.NewReader(bounded)
	reader.Comma, reader.TrimLeadingSpace, reader.FieldsPerRecord = d.separator, d.padded, -1
	s := sheet{note: note, reviewer: newReviewer(d.separator, note)}
	for {
		bounded.N = rowBytes
		cells, err := reader.Read()
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return onLine(bad.StartLine, explainQuotes(bad))
		} else if errors.Is(err, io.EOF) {
			return s.reviewer.end()
		} else if err != nil {
			return err
		}
		line, _ := reader.FieldPos(0)
		if bounded.N == 0 {
			return onLine(line, errLongRow)
		}
		row, err := s.read(cells, line)
		if err != nil {
			return onLine(line, err)
		}
		if row.Line > 0 && !emit(row) {
			return nil
		}
	}
}

func explainQuotes(bad *csv.ParseError) error {
	const rule = `put such a value in quotes, and double the quotes in it, as in "a ""b"" c"`
	if errors.Is(bad, csv.ErrBareQuote) {
		return errors.New("a value has a quote in it: " + rule)
	}
	return errors.New("a quote is not closed, or text follows the closing one: " + rule)
}

// A sheet turns the records of a CSV file into rows.
type sheet struct {
	headerLine int
	header     []string // a name for each cell, which is empty above an empty column
	columns    []string // the names that are not empty

	note     func(string)
	reviewer *reviewer
}

// read returns no row for the header, or for a record with no text.
func (s *sheet) read(cells []string, line int) (Row, error) {
	text := strings.Join(cells, " ")
	if err := checkText(text); err != nil || strings.TrimSpace(text) == "" {
		return Row{}, err
	}
	if s.header == nil {
		return Row{}, s.readHeader(cells, line)
	}
	if s.reviewer.rows == 0 {
		s.nameRowNumbers(cells)
	}
	if err := s.check(cells); err != nil {
		return Row{}, err
	}
	row := Row{Line: line, Columns: s.columns}
	for i, name := range s.header {
		if name != "" {
			row.Values = append(row.Values, cells[i])
		}
	}
	s.reviewer.row(row)
	row.JSON = objectOf(row)
	return row, nil
}

// nameRowNumbers looks at the first row for the column of row numbers that pandas and R write with no name.
func (s *sheet) nameRowNumbers(cells []string) {
	const name = "unnamed"
	onlyFirstUnnamed := s.header[0] == "" && len(s.columns) == len(s.header)-1
	if onlyFirstUnnamed && number.MatchString(cells[0]) && !slices.Contains(s.columns, name) {
		s.header[0] = name
		s.columns = s.header
	}
}

func (s *sheet) readHeader(cells []string, line int) error {
	if strings.HasPrefix(cells[0], "```") {
		return errors.New("remove the Markdown fence (```) around the table")
	}
	s.reviewer.header(cells, line)
	s.headerLine = line
	capitals := false
	for _, cell := range cells {
		name := plainName(cell)
		if slices.Contains(s.columns, name) {
			return fmt.Errorf("the header has the column %q twice; letter case does not count", name)
		}
		s.header = append(s.header, name)
		if name != "" {
			s.columns = append(s.columns, name)
		}
		capitals = capitals || cell != strings.ToLower(cell)
	}
	if capitals {
		s.note("the columns' names are read in lower case: " + strings.Join(s.columns, ", "))
	}
	return nil
}

// check refuses a record that does not fit under the header.
func (s *sheet) check(cells []string) error {
	repeats := true
	for i := range max(len(cells), len(s.header)) {
		named := i < len(s.header) && s.header[i] != ""
		switch {
		case named && i >= len(cells):
			return fmt.Errorf("the row ends before the column %q of the header on line %d", s.header[i], s.headerLine)
		case named:
			repeats = repeats && plainName(cells[i]) == s.header[i]
		case i < len(cells) && strings.TrimSpace(cells[i]) != "":
			return fmt.Errorf("the value %.40q is in column %d, which has no name in the header on line %d: "+
				"name the column, remove a title or a comment above the header, or put quotes around a value with the separator in it",
				cells[i], i+1, s.headerLine)
		}
	}
	if repeats && len(s.columns) > 1 { // A list of words under the header "word" may hold that word.
		return fmt.Errorf("the row repeats the header on line %d, as where two files were joined: remove it", s.headerLine)
	}
	return nil
}

// objectOf writes a row as JSON, with the columns in their order.
func objectOf(row Row) string {
	var object bytes.Buffer
	encoder := json.NewEncoder(&object)
	encoder.SetEscapeHTML(false)
	write := func(before byte, text string) {
		object.WriteByte(before)
		_ = encoder.Encode(text)          // A string cannot fail.
		object.Truncate(object.Len() - 1) // the line end
	}
	before := byte('{')
	for i, column := range row.Columns {
		write(before, column)
		write(':', row.Values[i])
		before = ','
	}
	return object.String() + "}"
}

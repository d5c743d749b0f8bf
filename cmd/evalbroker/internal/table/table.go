// Package table reads a table of data, as CSV or JSON Lines, one row at a time. It takes the
// forms in which spreadsheets save one, and knows nothing of jobs.
package table

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"
)

const (
	// sampleBytes is how much of a table's start decides its format.
	sampleBytes = 64 << 10
	// rowBytes bounds one row, so that a quote that never closes cannot fill the memory.
	rowBytes = 64 << 20
)

// A Row is one row of a table.
type Row struct {
	Line    int      // where it starts in the file, from 1
	Columns []string // in the file's order
	Values  []string // a JSON value that is not a string is its JSON text
	JSON    string   // the row as an object

	nulls []int // the columns whose JSON value is null
}

// Find returns the position of a column, or -1. Letter case and spacing count only where they
// tell two columns apart.
func (r Row) Find(column string) int {
	if i := slices.Index(r.Columns, column); i >= 0 {
		return i
	}
	column = plainName(column)
	return slices.IndexFunc(r.Columns, func(name string) bool { return plainName(name) == column })
}

// IsNull says whether the column at a position holds JSON's null.
func (r Row) IsNull(i int) bool { return slices.Contains(r.nulls, i) }

// plainName is a column's name in lower case, with single spaces and none at its ends.
func plainName(name string) string {
	return norm.NFC.String(strings.ToLower(strings.Join(strings.Fields(strings.ReplaceAll(name, "\ufeff", "")), " ")))
}

// Rows reads a table up to its first error, which names the line. The extension of the file's
// name gives the format. Without a known one, a text that starts with { is JSON Lines.
// Whatever is read as it stands, but may surprise, goes to note.
func Rows(in io.Reader, name string, note func(string)) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		text, sample, err := decode(in)
		emit := func(row Row) bool { return yield(row, nil) }
		switch {
		case err != nil:
		case isJSON(name, sample):
			err = readJSONLines(text, emit)
		default:
			err = readCSV(text, sample, note, emit)
		}
		if err != nil {
			yield(Row{}, err)
		}
	}
}

// decode returns the text as UTF-8 with LF or CRLF line ends, and a copy of its start.
func decode(in io.Reader) (text io.Reader, sample []byte, err error) {
	buffered := bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), sampleBytes)
	sample, err = buffered.Peek(sampleBytes)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, nil, err
	case bytes.HasPrefix(sample, []byte("PK\x03\x04")), bytes.HasPrefix(sample, []byte("\xd0\xcf\x11\xe0")):
		return nil, nil, errors.New(`this is a workbook or an archive: save the sheet as "CSV UTF-8"`)
	case bytes.Contains(sample, []byte("\r")) && !bytes.Contains(sample, []byte("\n")):
		return transform.NewReader(buffered, crToLF{}), bytes.ReplaceAll(sample, []byte("\r"), []byte("\n")), nil
	}
	return buffered, bytes.Clone(sample), nil
}

// crToLF changes the line ends of an old Macintosh file. It leaves bytes that are not UTF-8 for checkText to find.
type crToLF struct{ transform.NopResetter }

func (crToLF) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	return transform.Nop.Transform(dst, bytes.ReplaceAll(src, []byte("\r"), []byte("\n")), atEOF)
}

func isJSON(name string, sample []byte) bool {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".csv", ".tsv":
		return false
	case ".jsonl", ".ndjson", ".json":
		return true
	}
	sample = bytes.TrimSpace(bytes.TrimPrefix(bytes.TrimSpace(sample), []byte("[")))
	return bytes.HasPrefix(sample, []byte("{"))
}

func checkText(text string) error {
	const advice = `save the file as UTF-8 ("CSV UTF-8" in Excel)`
	switch {
	case !utf8.ValidString(text):
		return errors.New("the text is not UTF-8: " + advice)
	case strings.ContainsRune(text, 0):
		return errors.New("the text has a NUL character: remove it or, if the file is UTF-16, " + advice)
	}
	return nil
}

func onLine(line int, err error) error { return fmt.Errorf("line %d: %w", line, err) }

var errLongRow = fmt.Errorf("the row is longer than %d MiB", rowBytes>>20)

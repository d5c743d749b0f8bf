package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Format is how a table of results is written.
type Format string

// The formats of [Client.Results].
const (
	CSV       Format = "csv"   // with a row of headings, and cells as [SpreadsheetCell] writes them
	JSONLines Format = "jsonl" // an object for each job
)

// Results is a table that is being downloaded. Reading fails if it ends before its last row.
type Results struct {
	Rows      int // one for each job
	Forgotten int // jobs of the filter's batch that have no row, since the history has forgotten them

	body     io.ReadCloser
	csv      bool
	inQuotes bool
	missing  int // lines
}

// Results opens a table with a row for each job that matches a filter. A batch's rows are in the
// order of their index, and others in the order of arrival.
func (c *Client) Results(ctx context.Context, f Filter, format Format) (*Results, error) {
	values := f.values()
	values.Set("format", string(format))
	resp, err := c.exchange(ctx, http.MethodGet, "/results"+query(values), nil) //nolint:bodyclose // Results.Close closes it.
	if err != nil {
		return nil, err
	}
	r := &Results{body: resp.Body, csv: format == CSV}
	r.Rows, _ = strconv.Atoi(resp.Header.Get("Evalbroker-Rows"))
	r.Forgotten, _ = strconv.Atoi(resp.Header.Get("Evalbroker-Forgotten"))
	if r.missing = r.Rows; r.csv {
		r.missing++
	}
	return r, nil
}

// Read counts the rows, since a proxy may end a broken answer as if it were whole.
func (r *Results) Read(data []byte) (int, error) {
	n, err := r.body.Read(data)
	for _, b := range data[:n] {
		if b == '"' && r.csv {
			r.inQuotes = !r.inQuotes
		} else if b == '\n' && !r.inQuotes {
			r.missing--
		}
	}
	if errors.Is(err, io.EOF) && r.missing > 0 {
		err = io.ErrUnexpectedEOF
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("the table broke off after %d of %d rows: %w", max(0, r.Rows-r.missing), r.Rows, err)
	}
	return n, err
}

// Close ends the download.
func (r *Results) Close() error { return r.body.Close() }

// SpreadsheetCell puts a ' before text that a spreadsheet would run as a formula. A plain number
// with a sign stays as it is.
//
// Where the list separator is not a comma, a spreadsheet misses the cell's quotes, and starts a
// new cell after each semicolon, tab or line end in it. So a formula there gets a ' too.
//
// A NUL becomes U+FFFD, since some readers end the cell at it and others skip it.
func SpreadsheetCell(cell string) string {
	const breaks = ";\t\r\n"
	cell = strings.ReplaceAll(cell, "\x00", "\uFFFD")
	var safe strings.Builder
	if isFormula(cell) {
		safe.WriteByte('\'')
	}
	for rest := cell; ; {
		end := strings.IndexAny(rest, breaks) + 1
		if end == 0 {
			return safe.String() + rest
		}
		safe.WriteString(rest[:end])
		rest = rest[end:]
		piece := rest
		if end := strings.IndexAny(rest, breaks); end >= 0 {
			piece = rest[:end]
		} else if !strings.Contains(cell, "\n") {
			piece += "," // With no closing quote, even a number would run on into the next cell.
		}
		if isFormula(strings.TrimLeft(piece, `"`)) {
			safe.WriteByte('\'')
		}
	}
}

func isFormula(text string) bool {
	text = strings.TrimSpace(text)
	if first, _ := utf8.DecodeRuneInString(text); !strings.ContainsRune("=+-@＝＋－＠", first) {
		return false
	}
	_, err := strconv.ParseFloat(text, 64)
	return err != nil || strings.Trim(text, "+-.0123456789eE") != ""
}

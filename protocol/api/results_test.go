package api

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestSpreadsheetCell(t *testing.T) {
	for _, plain := range []string{"", "a=b", "007", "-3", "+1.5e-3", "a;b\tc\r\nd", "1;-2;3", "5\n-3"} {
		if got := SpreadsheetCell(plain); got != plain {
			t.Errorf("%q became %q", plain, got)
		}
	}
	for _, formula := range []string{"=1+1", "@SUM(A1)", "-1+1", "+A1", " =1", "＝1", "-inf"} {
		if got := SpreadsheetCell(formula); got != "'"+formula {
			t.Errorf("%q became %q", formula, got)
		}
	}
	for cell, want := range map[string]string{
		"x;=1+1;y": "x;'=1+1;y", "x\t@y": "x\t'@y", "a\r\n =1\nb": "a\r\n' =1\nb", `x;"=1`: `x;'"=1`, "x;-4": "x;'-4", "\t=1": "'\t'=1",
	} {
		if got := SpreadsheetCell(cell); got != want {
			t.Errorf("%q became %q, not %q", cell, got, want)
		}
	}
}

func TestResultsNoticeAMissingRow(t *testing.T) {
	for table, want := range map[string]error{
		"id\n\"a\nb\"\nc\n": nil,
		"id\n\"a\nb\"\n":    io.ErrUnexpectedEOF,
		"id\n\"a\nb\"\nc":   io.ErrUnexpectedEOF,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Evalbroker-Rows", "2")
			_, _ = io.WriteString(w, table)
		}))
		t.Cleanup(server.Close)
		results, err := (&Client{URLs: []string{server.URL}}).Results(t.Context(), Filter{}, CSV)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := io.ReadAll(results); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", table, err, want)
		}
		_ = results.Close()
	}
}

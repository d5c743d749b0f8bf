package api

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestSpreadsheetCell(t *testing.T) {
	for _, plain := range []string{"", "a=b", "007", "-3", "+1.5e-3"} {
		if got := SpreadsheetCell(plain); got != plain {
			t.Errorf("%q became %q", plain, got)
		}
	}
	for _, formula := range []string{"=1+1", "@SUM(A1)", "-1+1", "+A1", "\t=1", "\r\n=1", " =1", "＝1", "-inf"} {
		if got := SpreadsheetCell(formula); got != "'"+formula {
			t.Errorf("%q became %q", formula, got)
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

package terminal

import (
	"encoding/csv"
	"slices"
	"strings"
	"testing"
)

func TestACSVHoldsNoFormula(t *testing.T) {
	cells := []string{"=1+1", " @SUM(A1)", "\t-2+3", "+inf", "＝1", "\x00=1", "-1.5e3", "a=b", "", "two\nlines, \"quoted\""}
	want := []string{"'=1+1", "' @SUM(A1)", "'\t'-2+3", "'+inf", "'＝1", "\uFFFD=1", "-1.5e3", "a=b", "", "two\nlines, \"quoted\""}
	var out strings.Builder
	w := NewCSV(&out)
	if w.Row(cells...) != nil || w.Flush() != nil {
		t.Fatal("the row was not written")
	}
	if got, err := csv.NewReader(strings.NewReader(out.String())).Read(); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

package table

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// read returns the rows as JSON Lines, and the notes and the error as one text.
func read(name, text string) (rows, said string) {
	for row, err := range Rows(strings.NewReader(text), name, func(note string) { said += "note: " + note + "\n" }) {
		if err != nil {
			return rows, said + "error: " + err.Error()
		}
		rows += row.JSON + "\n"
	}
	return rows, said
}

func TestEveryWayToSaveATableGivesTheSameRows(t *testing.T) {
	const clean = "name,id\n\"Novák, \"\"A\"\"\",007\nBob,1.50\n"
	const want = `{"name":"Novák, \"A\"","id":"007"}` + "\n" + `{"name":"Bob","id":"1.50"}` + "\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for form, text := range map[string]string{
		"clean":           clean,
		"Excel":           "\ufeffname;id\r\n\"Novák, \"\"A\"\"\";007\r\n;\r\nBob;1.50\r\n;\r\n",
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"no last end":     strings.TrimSpace(clean),
		"UTF-16":          utf16,
		"sep line":        "sep=|\nname|id\n\"Novák, \"\"A\"\"\"|007\nBob|1.50\n",
		"tabs":            "name\tid\n\"Novák, \"\"A\"\"\"\t007\nBob\t1.50\n",
		"padded":          "name, id\n\"Novák, \"\"A\"\"\", 007\n  \nBob, \"1.50\"\n",
		"starts at B2":    ",,,\n,name,id,\n,\"Novák, \"\"A\"\"\",007,\n,Bob,1.50,\n",
		"JSON Lines":      want,
		"JSON on Windows": "\ufeff" + strings.ReplaceAll(want, "\n", "\r\n\r\n"),
	} {
		if rows, said := read("rows", text); rows != want || said != "" {
			t.Errorf("%s gave\n%s%s", form, rows, said)
		}
	}
}

func TestWhatMaySurpriseIsReadAndNoted(t *testing.T) {
	for _, c := range []struct{ text, lastRow, note string }{
		{" First  Name ,ID\nx,1\n", `{"first name":"x","id":"1"}`, "lower case: first name, id"},
		{"a,b\nx ,1\ny ,2\n", `{"a":"y ","b":"2"}`, `line 2: the value "x " starts or ends with a space`},
		{"a\nx\u00a0y\n", "{\"a\":\"x\u00a0y\"}", "no-break space"},
		{"a;b\nx;0,001\n", `{"a":"x","b":"0,001"}`, "decimal comma"},
		{"a,b\nx,#N/A\n", `{"a":"x","b":"#N/A"}`, "spreadsheet's error"},
		{"a,b\nx,1.23457E+11\n", `{"a":"x","b":"1.23457E+11"}`, "rounded"},
		{"1,2\n3,4\n", `{"1":"3","2":"4"}`, "add a header"},
		{"a,b\n,kg\nx,1\n", `{"a":"x","b":"1"}`, "line 2 looks like a row of units"},
		{"a,b\nx,1\nTotal,1\n", `{"a":"Total","b":"1"}`, "If it holds sums"},
		{",a\n0,x\n1,y\n", `{"unnamed":"1","a":"y"}`, ""},
		{"a,b\ntotal,\n\"1,5\",\"x\r\n y\"\n", `{"a":"1,5","b":"x\n y"}`, ""},
		{"word\nword\n", `{"word":"word"}`, ""},
	} {
		rows, said := read("t.csv", c.text)
		if notes := strings.Count(said, "note: "); !strings.HasSuffix(rows, c.lastRow+"\n") || !strings.Contains(said, c.note) ||
			notes != min(len(c.note), 1) || strings.Contains(said, "error: ") {
			t.Errorf("%q gave\n%s%s", c.text, rows, said)
		}
	}
}

func TestABadTableNamesTheLineAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"a,b\n1\n":                  `line 2: the row ends before the column "b"`,
		"sep=;\na;b\n1;2;3\n":       `line 3: the value "3" is in column 3`,
		"Class list,\na,b\n":        "line 2: the value \"b\" is in column 2, which has no name in the header on line 1: name the column, remove a title",
		"a,A\n":                     `line 1: the header has the column "a" twice`,
		"a,b\n1,2\n\ufeffa,b\n":     "line 3: the row repeats the header",
		"a,b\n\"1,2\n3,4\n":         "line 2: a quote is not closed",
		"a,b\n5\" disk,2\n":         "line 2: a value has a quote in it",
		"a,b;c\n1,2;3\n":            "sep=;",
		"a\nNov\xe1k\n":             "line 2: the text is not UTF-8",
		"a\x00\n\x00":               "line 1: the text has a NUL",
		"PK\x03\x04":                "workbook",
		"```csv\na,b\n":             "line 1: remove the Markdown fence",
		"a,b,c\nx,y,1\nTotal,,1\n":  `line 3: the last row, "Total", looks like sums`,
		`[{"a": 1}]`:                "line 1: want one whole object a line",
		"{}\n" + `{"a": 1, "a": 2}`: `line 2: the key "a" is there twice`,
		`{"a": NaN}`:                "JSON has no NaN",
		`{"a": 1,}`:                 "remove the comma",
		`{“a”: 1}`:                  "straight quotes",
	} {
		_, said := read("rows", text)
		if _, err, _ := strings.Cut(said, "error: "); !strings.Contains(err, want) {
			t.Errorf("%q gave %q, want %q", text, said, want)
		}
	}
}

package submit

import (
	"flag"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
)

func loadJobText(text string, defaults jobSpec) ([]client.Job, error) {
	return loadJobs("-", strings.NewReader(text), defaults)
}

func TestJobFileIsReadHoweverItWasSaved(t *testing.T) {
	const clean = `{"id": "b", "after": ["a"], "needs": {"cpu": 0.5, "memory": "1GiB"}, "timeout": "30s"}
{"id": "a", "headers": ["env=c"], "payload": ["žluť", ""], "priority": -1}
`
	want := []client.Job{
		{ID: "a", Headers: []string{"env=c"}, Payload: []string{"žluť", ""}, Options: protocol.Options{Priority: -1}},
		{ID: "b", Options: protocol.Options{
			After: []string{"a"}, Timeout: 30 * time.Second, Needs: map[string]protocol.Amount{"cpu": 500, "memory": protocol.One << 30},
		}},
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"clean": clean, "BOM": "\ufeff" + clean, "UTF-16": utf16, "no last line end": strings.TrimSpace(clean),
		"CRLF":        strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":          strings.ReplaceAll(clean, "\n", "\r"),
		"empty lines": "\n" + strings.ReplaceAll(clean, "\n", " \n\t\n"),
		"indented":    strings.ReplaceAll(clean, ", ", ",\n  "),
		"exponents":   strings.NewReplacer("0.5", "5E-1", "-1", "-1.0e0").Replace(clean),
		"joined":      "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n\ufeff"),
		"capitals":    strings.ReplaceAll(clean, `"id"`, `"ID"`),
	} {
		if got, err := loadJobText(text, jobSpec{}); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestFlagsAreDefaultsForEachLineAlone(t *testing.T) {
	defaults, err := parseFlags(options, "--header=env=c", "--priority=5", "--tenant=t", "--needs=cpu=1")
	if err != nil {
		t.Fatal(err)
	}
	jobs, err := loadJobText(`{"headers": ["os=x"], "priority": 0, "needs": {"gpu": 1}}`+"\n{}", defaults)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"env=c os=x meta.priority=0 meta.tenant=t meta.needs.cpu=1 meta.needs.gpu=1", "env=c meta.priority=5 meta.tenant=t meta.needs.cpu=1"} {
		if got := strings.Join(append(jobs[i].Headers, jobs[i].Options.Headers()...), " "); got != want {
			t.Errorf("line %d: got %s, want %s", i+1, got, want)
		}
	}
}

func TestLinesShareNoList(t *testing.T) {
	roomy := func() []string { return make([]string, 0, 4) }
	const line = `{"headers": ["k=1"], "payload": ["1"], "avoid": ["k=1"], "prefer": ["k=1"], "after": ["1"]}`
	jobs, err := loadJobText(line+strings.ReplaceAll(line, "1", "2"),
		jobSpec{headers: roomy(), payload: roomy(), values: map[string][]string{"avoid": roomy(), "prefer": roomy(), "after": roomy()}})
	if err != nil || strings.Contains(fmt.Sprint(jobs[0]), "2") {
		t.Errorf("got %v, %v", jobs, err)
	}
}

func TestBadJobFilesNameTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"{}\n\n{\"id\": \"a\"\n{}":             "line 3: not a JSON object",
		"{}\r\n{\"id\": \"a\"},":               "line 2: not a JSON object",
		`[{"id": "a"}]`:                        "line 1: want one object a line",
		`null`:                                 "line 1: want one object a line",
		" \n":                                  "standard input has no jobs",
		`{"priority": 1.5}`:                    "priority: want a whole number, not this number 1.5",
		"{}\n{“id”: 1}":                        "line 2: not a JSON object: invalid character '“'",
		"{\"id\":\u00a01}":                     "U+00A0",
		`{"after": ["a"], "After": ["b"]}`:     `the key "after" is there twice`,
		`{"needs": {"cpu": 1, "cpu": 2}}`:      `the key "cpu" is there twice`,
		`{"id": 12}`:                           "id: want a string, not this number",
		`{"headers": {"env": "c"}}`:            `headers: want a list such as ["env=c"]`,
		`{"timeout": 30}`:                      `timeout: want a duration such as "30s"`,
		`{"timeout": "soon"}`:                  "want a duration",
		`{"header": []}`:                       `unknown field "header"`,
		`{"needs": {"cpu": -1}}`:               "not negative",
		`{"needs": {"a=1": 1}}`:                "not a resource's name",
		"{\"payload\": [\"caf\xe9\"]}":         "not UTF-8",
		"{\"id\": \"a\"}\n{\"id\": \"a\"}":     `line 2: the ID "a" is on line 1 already`,
		"{\"copies\": 9}\n{\"after\": [\"\"]}": "from 1 to 8\nstandard input: line 2: option",
		strings.Repeat("1\n", 100):             "gave up after line 20",
		`{"id": "a", "after": ["a"]}`:          `cycle: "a" (line 1) after "a"`,
		`{"id": "x", "after": ["a"]}
		 {"id": "a", "after": ["elsewhere", "b"]}
		 {"id": "b", "headers": ["meta.after=a"]}`: `cycle: "a" (line 2) after "b" (line 3) after "a"`,
	} {
		if jobs, err := loadJobText(text, jobSpec{}); jobs != nil || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestPipelinesAreOrderedWhateverTheirLines(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
	}
	rapid.Check(t, func(t *rapid.T) {
		lines := make([]jobLine, rapid.IntRange(1, 12).Draw(t, "jobs"))
		for i := range lines {
			lines[i].ID = fmt.Sprint(i)
			for _, earlier := range rapid.SliceOfN(rapid.IntRange(-1, i-1), 0, 3).Draw(t, "after") { // -1 is not in the file
				lines[i].Options.After = append(lines[i].Options.After, fmt.Sprint(earlier))
			}
		}
		jobs, err := orderJobs(rapid.Permutation(lines).Draw(t, "lines"))
		known := []string{"-1"}
		for _, job := range jobs {
			if slices.Contains(known, job.ID) || slices.ContainsFunc(job.Options.After, func(id string) bool { return !slices.Contains(known, id) }) {
				t.Fatalf("%s, which is after %v, follows %v", job.ID, job.Options.After, known)
			}
			known = append(known, job.ID)
		}
		if err != nil || len(jobs) != len(lines) {
			t.Fatalf("got %d of %d jobs, %v", len(jobs), len(lines), err)
		}
	})
}

// BenchmarkJobFileChain reads chains whose lines are in the worst order. The cost
// of a job stays level as the chain grows.
func BenchmarkJobFileChain(b *testing.B) {
	for _, n := range []int{1000, 100_000} {
		var text strings.Builder
		for i := n; i > 0; i-- {
			fmt.Fprintf(&text, `{"id": "%d", "after": ["%d"]}`+"\n", i, i-1)
		}
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				if jobs, err := loadJobText(text.String(), jobSpec{}); err != nil || jobs[0].ID != "1" {
					b.Fatal("the chain is out of order: ", err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/job")
		})
	}
}

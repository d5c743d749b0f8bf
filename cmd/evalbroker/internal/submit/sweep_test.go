package submit

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/protocol/client"
)

func TestArrays(t *testing.T) {
	for text, want := range map[string]string{
		"0-3":            "[0 1 2 3]",
		"7, 1,10-15:2,7": "[1 7 10 12 14]",
		"3-1":            "ends before it starts",
		"1-3:0":          "a step of 0",
		"1-9%2":          "use --concurrency",
		"1..3":           "not a number or a range",
		"0-10000000":     "at most 10000000 numbers",
	} {
		if got := fmt.Sprint(parseArray(text)); !strings.Contains(got, want) {
			t.Errorf("%s gave %s, want %s", text, got, want)
		}
	}
}

// sweepOf describes the last job that a command line makes of a table, after the warnings.
func sweepOf(t *testing.T, table, flags string, payload ...string) (said string) {
	f, cmd := submitFlags{each: "-"}, new(cobra.Command)
	f.spec.register(cmd.Flags(), options)
	cmd.SetIn(strings.NewReader(table))
	cmd.SetContext(t.Context())
	if err := cmd.ParseFlags(strings.Fields(flags)); err != nil {
		t.Fatal(err)
	}
	s, err := f.sweep(cmd, payload, newLocalFiles(), func(warning string) { said += warning + "\n" })
	defer s.close()
	if err != nil {
		return err.Error()
	}
	var job client.Job
	for it, err := range s.items(func(string) {}) {
		if err != nil {
			t.Fatal(err)
		}
		job, _ = s.job("b", it)
	}
	job.Options.Batch, job.Options.Index, job.Options.Row, job.Options.Once = "", "", "", false
	return said + fmt.Sprintf("%s %q %v %v", job.ID, job.Payload, job.Headers, job.Options.Headers())
}

func TestPlaceholdersAreWholeValues(t *testing.T) {
	const table = "who,lang,gpus,empty\nann,c,1,\n$(bob); x,go,2,\n"
	for _, c := range []struct{ flags, payload, want string }{
		{"", "{i} {Who} {empty} {} ${who}", `b/2 ["2" "$(bob); x" "" "{}" "${who}"] [] []`},
		{"", "x={who}", `or the file $EVALBROKER_ROW` + "\n" + `b/2 ["x={who}"]`},
		{"", "{woh}", "line 2: {woh} names no column; the columns are {who}, {lang}, {gpus}, {empty}"},
		{"--header os=linux --header env={lang} --tenant {lang} --needs cpu=1,gpu={gpus}", "",
			"b/2 [] [os=linux env=go] [meta.tenant=go meta.needs.cpu=1 meta.needs.gpu=2]"},
		{"--after build/{i}", "", `{i} is not replaced in "meta.after=build/{i}"`},
		{"--header {lang}", "", "is not key=value"},
		{"--timeout {gpus}", "", `line 2: option "meta.timeout=1"`},
		{"--tenant {empty}", "", "line 2: --tenant {empty}: the row gives no value"},
		{"--file a={lang}", "", "line 2: --file a={lang}: c: no such file or directory\nstandard input: line 3: --file a={lang}: go: no such"},
	} {
		if got := sweepOf(t, table, c.flags, strings.Fields(c.payload)...); !strings.Contains(got, c.want) {
			t.Errorf("%s %s:\n got %s\nwant %s", c.flags, c.payload, got, c.want)
		}
	}
	if got := sweepOf(t, `{"n": 1.0, "o": {"a": [1]}}`, "", "{n}", "{o}"); got != `b/1 ["1.0" "{\"a\":[1]}"] [] []` {
		t.Errorf("JSON values gave %s", got)
	}
	if got := sweepOf(t, "class list\n"+table, "", "{who}"); !strings.Contains(got, "title") {
		t.Errorf("a title gave %s", got)
	}
	if got := sweepOf(t, `{"n": null}`, "", "{n}"); !strings.Contains(got, "line 1: {n} is null") {
		t.Errorf("a null gave %s", got)
	}
}

func TestALabelOneSlipFromAnOptionDrawsAWarning(t *testing.T) {
	for header, flag := range map[string]string{
		"meta.timout=1s": "--timeout", "meta.priorty=1": "--priority", "meta.tenatn=a": "--tenant", "meta.Timeout=1s": "--timeout",
		"meta.retries=1": "--retries", "meta.after-any=a": "--after-any", "meta.need.cpu=1": "--needs",
		"meta.timeout=1s": "", "meta.eb.retries=1": "", "meta.patch=1": "", "meta.cat=1": "", "meta.course=a": "", "timout=1": "",
	} {
		var warnings []string
		job := client.Job{Headers: []string{header}}
		warnOfSlips(func(text string) { warnings = append(warnings, text) }, job, job)
		if len(warnings) != min(len(flag), 1) || !strings.Contains(strings.Join(warnings, ""), flag) {
			t.Errorf("%s drew %q", header, warnings)
		}
	}
}

func TestPolicyFlagsAndKeys(t *testing.T) {
	const all = "meta.eb.batch=b meta.eb.retries=2 meta.eb.backoff=30s meta.eb.retry_on=timeout meta.eb.retry_on=75 meta.eb.after_any=a " +
		"meta.eb.wait_for_worker=1h meta.eb.concurrency=k=2 meta.eb.at=2030-06-01T09:00:00Z meta.eb.once=true meta.eb.rebuild=true"
	expectHeaders(t, options, []optionCase{
		{"--batch b --retries 2 --backoff 30s --retry-on timeout --retry-on 75 --after-any a --wait-for-worker 1h --concurrency k=2 " +
			"--at 2030-06-01T09:00:00Z --once --rebuild", `{}`, all},
		{"", `{"batch": "b", "retries": 2, "backoff": "30s", "retry_on": ["timeout", 75], "after_any": ["a"], "wait_for_worker": "1h",
			"concurrency": "k=2", "at": "2030-06-01T09:00:00Z", "once": true, "rebuild": true}`, all},
		{"", `{"after-any": ["a"]}`, `unknown field "after-any"; write "after_any"`},
	})
}

//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestMain lets the test binary stand in for loadgen when a trial starts the relay.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "relay" {
		main()
		return
	}
	os.Exit(m.Run())
}

func loadgen(t *testing.T, line string) (string, error) {
	t.Helper()
	var out bytes.Buffer
	dir := t.TempDir()
	err := execute(t.Context(), append(strings.Fields(line), "-dir", dir, "-for", "50ms", "-workers", "4", "-queued", "1000", "-idle", "20"), &out, io.Discard)
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("%s left %v behind", line, left)
	}
	return out.String(), err
}

func wantFigure(t *testing.T, line, figure string) {
	t.Helper()
	out, err := loadgen(t, line)
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	var got map[string]any
	if err := json.Unmarshal([]byte(out), &got); err != nil {
		t.Fatal(err)
	}
	if value, _ := got[figure].(float64); value <= 0 {
		t.Errorf("%s: no %s in %s", line, figure, out)
	}
}

func TestWorkloadsOnTheRelay(t *testing.T) {
	for flags, figure := range map[string]string{
		"-workload steady":         "jobs_per_s",
		"-workload steady -fresh":  "jobs_per_s",
		"-workload fleet":          "jobs_per_s",
		"-workload backlog":        "accepts_per_s",
		"-workload latency":        "p50_us",
		"-workload latency -fresh": "p99_us",
	} {
		wantFigure(t, "-kind relay "+flags, figure)
	}
}

func TestWorkloadsOnEvalbroker(t *testing.T) {
	bin := filepath.Join(t.TempDir(), "evalbroker")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", bin, "../evalbroker").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for flags, figure := range map[string]string{
		"-workload steady -reports -progress":   "progress_delivered",
		"-workload backlog -slots 8":            "jobs_per_s",
		"-workload fleet":                       "jobs_per_s",
		"-workload steady -native -slots 8":     "jobs_per_s",
		"-workload commands -durable -jobs 100": "jobs_per_s",
		"-workload restart -durable":            "restart_s",
		"-workload dashboard":                   "ack_p99_us",
		"-workload mixed -durable":              "store_bytes_peak",
	} {
		wantFigure(t, "-bin "+bin+" "+flags, figure)
	}
}

func TestRunnersWithNoServer(t *testing.T) {
	wantFigure(t, "-kind xargs -workload commands -jobs 20", "jobs_per_s")
	wantFigure(t, "-kind pool -workload round-trip -jobs 20", "p50_us")
}

func TestTableHasOnlyWhatWasChosen(t *testing.T) {
	out, err := loadgen(t, "table -kinds relay -rows latency,durable -rounds 2")
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(out), "\n")
	if len(lines) != 4 || !strings.HasSuffix(lines[1], "-") || strings.HasSuffix(lines[2], "-") {
		t.Fatalf("want a heading, an empty durable line and two of latency:\n%s", out)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for line, want := range map[string]string{
		"-kind rabbit":           `unknown -kind "rabbit"`,
		"-kind relay -durable":   "keeps nothing on disk",
		"-kind relay -reports":   "-reports",
		"-workload restart":      "-durable",
		"-kind xargs":            "xargs cannot run the steady workload",
		"-bin false":             "the server exited",
		"-postgres host=x":       "want a URL",
		"table -rows stedy":      `"stedy" is not one of steady`,
		"table -bin ./not-there": "-bin",
	} {
		if _, err := loadgen(t, line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestLedgerCatchesRepeatedAndInventedJobs(t *testing.T) {
	var tr trial
	id := tr.nextID()
	if err := tr.handedOut.record(id, 1); err != nil {
		t.Fatal(err)
	}
	for _, wrong := range []string{id, idPrefix + "2", "other"} {
		if tr.handedOut.record(wrong, 1) == nil {
			t.Errorf("%s passed", wrong)
		}
	}
}

func TestVerdictsUseMediansAndTheBestPeer(t *testing.T) {
	tb := table{values: map[cell][]float64{
		ourRate("durable"):               {9000, 100, 7000},
		rateOf("durable", beanstalkd)[0]: {1000},
		rateOf("durable", nats)[0]:       {1300, 1500},
		rateOf("steady", relay)[0]:       {10_000},
		ourRate("steady"):                {20_000, math.NaN(), 20_000},
	}}
	want := "durable, against the best durable peer\t5\tat least 6: MISSED\n" +
		"durable, against the relay\t0.7\tat least 0.5: met\n" +
		"steady, against the relay\tfailed\tat least 0.9: MISSED"
	if got := strings.Join(tb.verdicts(), "\n"); got != want {
		t.Fatalf("got\n%s\nwant\n%s", got, want)
	}
}

package e2e

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
)

func TestASweepOutlastsAKilledBrokerAndAnInterruptedClient(t *testing.T) {
	t.Parallel()
	const models, samples, total, firstPart = 3, 200, 3 * 200, 250
	table := "\ufeffModel;Sample\r\n" // as Excel saves it in Europe
	for n := range total {
		table += fmt.Sprintf("model %d;%03d\r\n", n%models, n/models)
	}
	table += ";\r\n"

	// With a small queue, the first submission ends with a part of the batch.
	b := StartBroker(t, patientStore+fmt.Sprintf("limits: {queued_jobs: %d}", firstPart))
	gate, open := newGate(t)
	runs := filepath.Join(t.TempDir(), "runs")
	script := fmt.Sprintf(`[ $EVALBROKER_INDEX -le 100 ] || %s; echo $EVALBROKER_INDEX >> '%s'; printf %%s "$0/$1"`, gate, runs)
	command := []string{"submit", "--batch", "eval", "--each", WriteFile(t, "rows.csv", table), "--wait-for-worker", "1h", "--wait",
		"--", script, "{model}", "{sample}"}
	first := Start(t, b.Command(command...))
	Eventually(t, "the last verdict", func() bool { return strings.Contains(first.Stderr(), "run the same command again") })
	b.StartWorker("w", "--slots", "4")
	Eventually(t, "the jobs before the gate", func() bool { return strings.Count(first.Stdout(), "\tsucceeded\t") == 100 })
	first.Signal(syscall.SIGINT)
	const advice = "whose jobs go on: interrupted\nTo wait again: evalbroker batch eval --wait\nTo cancel:     evalbroker cancel --batch eval\n"
	if got := first.Wait(); got.Code != 1 || !strings.Contains(got.Stderr, advice) || !strings.Contains(got.Stderr, "350 jobs rejected") {
		t.Fatalf("the interrupted command gave %d: %s", got.Code, got.Stderr)
	}

	b.Env = append(b.Env, "EVALBROKER_LIMITS_QUEUED_JOBS=1000")
	b.Restart()
	second := Start(t, b.Command(command...))
	awaitJobState(t, b, "eval/600", protocol.Queued)
	b.Restart()
	open()
	if got := second.Wait(); got.Code != 0 || strings.Count(got.Stdout, "\tsucceeded\t") != total {
		t.Fatalf("the second command gave %d: %s", got.Code, got.Stderr)
	}

	rows, err := csv.NewReader(strings.NewReader(b.Run("results", "--batch", "eval", "--csv").Stdout)).ReadAll()
	if must(t, err); len(rows) != 1+models*samples {
		t.Fatalf("the results have %d lines", len(rows))
	}
	ran, err := os.ReadFile(runs)
	must(t, err)
	times := map[string]int{}
	for _, index := range strings.Fields(string(ran)) {
		times[index]++
	}
	for n, row := range rows[1:] {
		index, model, sample := strconv.Itoa(n+1), fmt.Sprint("model ", n%models), fmt.Sprintf("%03d", n/models)
		for column, want := range map[string]string{
			"id": "eval/" + index, "model": model, "sample": sample, "state": "succeeded", "result": model + "/" + sample,
		} {
			if got := row[slices.Index(rows[0], column)]; got != want || times[index] != 1 {
				t.Fatalf("job %s ran %d times, and its %s is %q, not %q", index, times[index], column, got, want)
			}
		}
	}
}

func TestSweeps(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore)
	b.StartWorker("w")

	array := []string{"submit", "--array", "0,7", "--", "true"}
	name := b.Run(array...).Stdout
	expectExit(t, b.Run(array...), 0, name, "the broker knows this batch")
	expectExit(t, b.Run("submit", "--batch", "a", "--array", "0-1", "--wait", "echo $0; exit $EVALBROKER_INDEX", "{i}"), 1,
		"a/0\tsucceeded\t0\na/1\tfailed\texit status 1\n", "evalbroker retry --batch a --state failed")
	expectExit(t, b.Run("submit", "--batch", "a", "--array", "0", "--wait", "echo new"), 4, "", "add --once=false")
	expectExit(t, b.Run("submit", "--batch", "a", "--array", "0", "--wait", "--once=false", "--header", "meta.timout=1s", "echo new"), 0,
		"a/0\tsucceeded\tnew\n", "The option is --timeout")

	class := WriteFile(t, "class.csv", "who,path\nann,a=1.c\nbob,b.c\n")
	handIn := func(name string) {
		must(t, os.WriteFile(filepath.Join(filepath.Dir(class), name), []byte(name), 0o600))
	}
	grade := []string{"submit", "--batch", "hw", "--each", class, "--file", "main.c={path}", "--wait", "cat main.c $EVALBROKER_ROW"}
	handIn("a=1.c")
	expectExit(t, b.Run(grade...), 2, "", "line 3: --file main.c={path}: ")
	if _, err := b.API().Job(Context(t), "hw/1"); err == nil {
		t.Error("a table with a bad row sent a job")
	}
	handIn("b.c")
	expectExit(t, b.Run(grade...), 0,
		"hw/1\tsucceeded\t"+`a=1.c{"who":"ann","path":"a=1.c"}`+"\nhw/2\tsucceeded\t"+`b.c{"who":"bob","path":"b.c"}`+"\n", "")
}

package worker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/brokertest"
	"github.com/evalbroker/evalbroker/protocol/internal/transfer"
	"github.com/evalbroker/evalbroker/protocol/worker"
)

func termsWith(store *brokertest.Store) protocol.Welcome {
	terms := patient
	terms.Files = store.Described()
	return terms
}

func startWithStore(t testing.TB, config worker.Config, handler worker.Handler) (*rig, *brokertest.Store) {
	store := brokertest.NewStore(t)
	r := start(t, config, handler)
	r.welcome(termsWith(store))
	return r, store
}

// addFolder stores a folder as a client does.
func addFolder(t testing.TB, to *brokertest.Store, dir string) string {
	store := transfer.NewStore(to.Described(), to.Described().Address)
	defer store.Close()
	content, err := transfer.FolderContent(t.Context(), dir, 1<<30)
	must(t, err, store.Put(t.Context(), content))
	return content.Sum
}

// shell runs its payload in the job's directory, with the paths of the rest in variables.
func shell(ctx context.Context, job *worker.Job) (string, error) {
	dir, dirErr := job.Dir()
	inputs, inputsErr := job.InputDir()
	output, outputErr := job.OutputDir()
	if err := errors.Join(dirErr, inputsErr, outputErr); err != nil {
		return "", err
	}
	command := exec.CommandContext(ctx, "sh", "-ec", job.Payload[0])
	command.Dir, command.Env = dir, append(os.Environ(), "IN="+inputs, "OUT="+output, "STDIN="+job.Stdin())
	result, err := command.CombinedOutput()
	return string(result), err
}

func withFiles(token protocol.Token, script string, files ...protocol.File) protocol.Run {
	return protocol.Run{ID: fmt.Sprint("j", token), Token: token, Payload: []string{script}, Setting: protocol.Setting{Files: files}}
}

func (r *rig) do(run protocol.Run) protocol.Done {
	r.t.Helper()
	r.send(run)
	return r.finish(run.Token)
}

func TestEachJobGetsItsFilesAsTheyWereSent(t *testing.T) {
	config := worker.Config{WorkDir: t.TempDir()}
	r, store := startWithStore(t, config, shell)
	tests := t.TempDir()
	must(t, os.WriteFile(filepath.Join(tests, "1.in"), []byte("test\n"), 0o600))
	tool := store.Add([]byte("#!/bin/sh\necho tool\n"))
	files := []protocol.File{{Name: "bin/tool", Sum: tool}, {Name: "same", Sum: tool}, {Name: "tests", Sum: addFolder(t, store, tests)}}
	output := r.do(withFiles(1, `echo built > $OUT/file`)).Output
	for i, then := range []string{
		"true", "true", `for f in bin/tool tests/1.in $STDIN $IN/build/file; do echo spoilt > $f; done`,
		"touch new tests/new $IN/new $IN/build/new", "chmod -x bin/tool; chmod 500 tests . $IN", "rm -r * $IN $STDIN", "true",
	} {
		run := withFiles(protocol.Token(i+2), `bin/tool; cat tests/* $STDIN $IN/build/*; echo * $(ls $IN); `+then, files...)
		run.Setting.Stdin, run.Inputs = store.Add([]byte("input\n")), []protocol.Input{{ID: "build", Output: output}}
		if done := r.do(run); done.Result != "tool\ntest\ninput\nbuilt\nbin same tests build\n" || done.Status != protocol.StatusOK {
			t.Errorf("before %q: %+v", then, done)
		}
	}
	if left, _ := filepath.Glob(config.WorkDir + "/evalbroker-jobs/*-*"); left != nil || store.Count("GET") != 3 {
		t.Errorf("%d downloads of 3 files, and the jobs left %v", store.Count("GET"), left)
	}
}

func TestAnUntouchedCopyServesTheNextJob(t *testing.T) {
	config := worker.Config{WorkDir: t.TempDir()}
	r, store := startWithStore(t, config, shell)
	output := r.do(withFiles(1, `echo built > $OUT/file`)).Output
	// The time tells a new file that has the inode number of a deleted one.
	run := withFiles(2, `cat data > /dev/null; stat -c '%i %y' data $IN/build/file`, protocol.File{Name: "data", Sum: store.Add([]byte("x"))})
	run.Inputs = []protocol.Input{{ID: "build", Output: output}}
	before := r.do(run)
	run.Token++
	if after := r.do(run); after.Result != before.Result || after.Status != protocol.StatusOK {
		t.Errorf("got %+v, and then %+v", before, after)
	}
	r.send(protocol.Drop{Sums: []string{output.Sum}})
	brokertest.Await(t, "a dropped output's copy goes", func() bool {
		left, _ := filepath.Glob(config.WorkDir + "/evalbroker-cache/*/file")
		return left == nil
	})
}

func TestJobsAtOnceShareOneDownload(t *testing.T) {
	const jobs = 4
	for _, mounts := range []bool{false, true} {
		var together sync.WaitGroup
		together.Add(jobs)
		r, store := startWithStore(t, worker.Config{MountsReadOnly: mounts}, func(_ context.Context, job *worker.Job) (string, error) {
			together.Done()
			together.Wait()
			mount := job.Mounts()[0]
			dir, _ := job.Dir()
			text, err := os.ReadFile(mount.Source)
			if _, missing := os.Stat(mount.Target); string(text) != "data" || missing != nil || mount.Target != dir+"/d" || !job.HasFiles() {
				return "", fmt.Errorf("%v holds %q, %w", mount, text, err)
			}
			return mount.Source, nil
		})
		for token := range protocol.Token(jobs) {
			r.send(withFiles(token+1, "", protocol.File{Name: "d", Sum: store.Add([]byte("data"))}))
		}
		sources := map[string]bool{}
		for token := range protocol.Token(jobs) {
			done := r.finish(token + 1)
			if sources[done.Result] = true; done.Status != protocol.StatusOK {
				t.Error(done.Message)
			}
		}
		if want := map[bool]int{false: jobs, true: 1}[mounts]; len(sources) != want || store.Count("GET") != 1 {
			t.Errorf("with MountsReadOnly %v: %d copies from %d downloads", mounts, len(sources), store.Count("GET"))
		}
	}
}

func TestTheCacheKeepsToItsLimit(t *testing.T) {
	config := worker.Config{WorkDir: t.TempDir(), CacheBytes: 250_000}
	r, store := startWithStore(t, config, shell)
	for i := range 5 {
		r.do(withFiles(protocol.Token(i+1), "true", protocol.File{Name: "data", Sum: store.Add(bytes.Repeat([]byte{byte(i)}, 100_000))}))
	}
	if kept, _ := filepath.Glob(config.WorkDir + "/evalbroker-cache/*"); len(kept) != 2 {
		t.Errorf("the cache holds %v", kept)
	}
}

func TestAFileThatNoWorkerCouldGetFailsItsJob(t *testing.T) {
	r, store := startWithStore(t, worker.Config{}, shell)
	folder, token := addFolder(t, store, t.TempDir()), protocol.Token(0)
	for want, setting := range map[string]protocol.Setting{
		`the file "data" (sha256:` + brokertest.Sum(nil) + "): the broker's file store does not have it": {Files: []protocol.File{{Name: "data", Sum: brokertest.Sum(nil)}}},
		"it is a folder, not a file": {Stdin: folder},
		"file name too long":         {Files: []protocol.File{{Name: strings.Repeat("x", 300), Sum: folder}}},
		"the folder is refused":      {Files: []protocol.File{{Name: "data", Sum: store.Add([]byte("evalbroker-folder\x00"))}}},
	} {
		token++
		if done := r.do(protocol.Run{ID: "j", Token: token, Setting: setting}); done.Status != protocol.StatusFailed || !strings.Contains(done.Message, want) {
			t.Errorf("got %+v, want %s", done, want)
		}
	}
}

func TestADownloadOutlastsANewTicketAndABrokenTransfer(t *testing.T) {
	t.Parallel()
	r, store := startWithStore(t, worker.Config{}, shell)
	store.ChangeTicket()
	r.send(withFiles(1, "cat data", protocol.File{Name: "data", Sum: store.Add([]byte("whole"))}))
	until[protocol.Init](r)
	store.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		store.Intercept(nil)
		w.Header().Set("Content-Length", "5")
		_, _ = w.Write([]byte("wh"))
		return true
	})
	r.send(termsWith(store))
	if done := r.finish(1); done.Result != "whole" {
		t.Errorf("got %+v", done)
	}
}

func TestAStoreOutOfReachCostsNoAttempt(t *testing.T) {
	t.Parallel()
	r, store := startWithStore(t, worker.Config{}, shell)
	store.Close()
	done := r.do(withFiles(1, "true", protocol.File{Name: "data", Sum: store.Add(nil)}))
	if !done.Returned || !strings.Contains(done.Message, "cannot reach the broker's file store") {
		t.Errorf("got %+v", done)
	}
}

func TestAFailedJobsOutputIsKeptOnRequest(t *testing.T) {
	written := make(chan struct{}, 1)
	r, _ := startWithStore(t, worker.Config{}, func(ctx context.Context, job *worker.Job) (string, error) {
		result, err := shell(ctx, job)
		if job.ID == "cancelled" {
			written <- struct{}{}
			<-ctx.Done()
		}
		return result, err
	})
	run := withFiles(1, "echo trace > $OUT/core; false")
	if done := r.do(run); done.Output.Sum != "" {
		t.Errorf("unasked: %+v", done)
	}
	run.Token, run.Setting.KeepOutput = 2, true
	kept := r.do(run)
	run.Token, run.ID = 3, "cancelled"
	r.send(run)
	<-written
	r.send(protocol.Cancel{Attempt: protocol.Attempt{Token: 3, ID: run.ID}})
	if cancelled := r.finish(3); kept.Status != protocol.StatusFailed || kept.Output.Sum == "" || cancelled.Output != kept.Output {
		t.Errorf("got %+v and %+v", kept, cancelled)
	}
	run.Token, run.ID, run.Payload = 4, "j", []string{"mkfifo $OUT/pipe; false"}
	if done := r.do(run); done.Status != protocol.StatusFailed || !strings.HasPrefix(done.Message, "exit status 1; its output was not kept: ") {
		t.Errorf("got %+v", done)
	}
}

func TestTheSettingReachesTheHandlerAndTheUsageTheBroker(t *testing.T) {
	setting := protocol.Setting{
		Number: 2, Limits: protocol.Limits{Memory: 1 << 20}, KillGrace: time.Second,
		Index: "7", Row: `{"a":"b"}`, Endings: []protocol.Ending{{ID: "build", State: protocol.Failed}},
	}
	usage := protocol.Usage{Measured: true, Signal: 9, CPU: time.Second, Limit: protocol.LimitMemory}
	r := start(t, worker.Config{Features: []string{protocol.FeatureLimits}}, func(_ context.Context, j *worker.Job) (string, error) {
		got := protocol.Setting{Number: j.Number, Limits: j.Limits, KillGrace: j.KillGrace, Index: j.Index, Row: j.Row, Endings: j.Endings}
		if !reflect.DeepEqual(got, setting) || j.HasFiles() || j.Stdin() != "" {
			t.Errorf("the handler got %+v", got)
		}
		j.SetUsage(usage)
		j.MarkCut()
		return "the start", errors.New("killed")
	})
	if features := r.welcome(patient).Features; !slices.Contains(features, protocol.FeatureLimits) || !slices.Contains(features, protocol.FeatureFiles) {
		t.Errorf("the features are %v", features)
	}
	if done := r.do(protocol.Run{ID: "j", Token: 1, Setting: setting}); done.Usage != usage || !done.Cut {
		t.Errorf("got %+v", done)
	}
}

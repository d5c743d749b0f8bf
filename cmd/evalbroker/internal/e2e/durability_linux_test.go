package e2e

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
)

func TestKilledTwentyTimesUnderLoad(t *testing.T) {
	t.Parallel()
	frontend := StartFrontend(t)
	b := StartBroker(t, examSettings+frontend.YAML())
	e := startExam(t, b, frontend)
	long := startLongJob(t, b, "long")
	for round := range 20 {
		reported := len(frontend.Reports())
		Eventually(t, "jobs to finish", func() bool { return len(frontend.Reports()) > reported+10 })
		e.goOn(1 + round%7)
		b.Restart()
	}
	long.awaitWorkers(b)
	long.expectOnce(frontend)
	e.finish()
}

func TestRestartInMidJobRunsNothingTwice(t *testing.T) {
	t.Parallel()
	frontend := StartFrontend(t)
	b := StartBroker(t, frontend.YAML())
	b.StartWorker("newer", "--header", "env=sh", "--slots", "2")
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		id := fmt.Sprint("signal", int(signal))
		older := startLongJob(t, b, id)
		gate, open := newGate(t)
		runs := filepath.Join(t.TempDir(), "runs")
		submitOverHTTP(t, b, "newer-"+id, "echo run >>"+runs+"; "+gate+"; cat "+runs, "env=sh")
		Eventually(t, "the job to start", func() bool { _, err := os.Stat(runs); return err == nil })
		b.Signal(signal)
		b.Wait()
		open() // a native worker keeps its result for the broker's return
		b.Start()
		older.awaitWorkers(b)
		older.expectOnce(frontend)
		if job := awaitJobState(t, b, "newer-"+id, protocol.Succeeded); job.Result != "run\n" || len(job.Attempts) != 1 {
			t.Errorf("after %v: %+v", signal, job)
		}
	}
}

// limitProcess lowers a soft limit of a running process.
func limitProcess(t *testing.T, p *Process, resource int, most uint64) (lift func()) {
	var before unix.Rlimit
	must(t, unix.Prlimit(p.Pid(), resource, nil, &before))
	must(t, unix.Prlimit(p.Pid(), resource, &unix.Rlimit{Cur: most, Max: before.Max}, nil))
	return func() { must(t, unix.Prlimit(p.Pid(), resource, &before, nil)) }
}

// A limit on file size fails each write as a full disk does, and needs no privilege.
func TestFullDiskRejectsJobsAndLosesNone(t *testing.T) {
	t.Parallel()
	frontend := StartFrontend(t)
	b := StartBroker(t, examSettings+frontend.YAML())
	e := startExam(t, b, frontend)
	long := startLongJob(t, b, "long")
	e.goOn(50)
	lift := limitProcess(t, b.Process, unix.RLIMIT_FSIZE, 0)
	awaitRejection(t, b.Clients, "cannot store jobs", syscall.EFBIG.Error())
	if reason, err := evalOnce(b.Clients, examJob("refused", "quick"), Patience); reason == "" {
		t.Errorf("a job on a full disk was not rejected: %v", err)
	}
	dialAnswered(t, b.Workers, "ping")
	long.end()
	Eventually(t, "the broker to take the done", func() bool {
		for _, w := range long.workers {
			if found, _ := b.API().WorkersNamed(t.Context(), w.Name); len(found) == 0 || len(found[0].Running) > 0 {
				return false
			}
		}
		return true
	})
	for _, report := range frontend.Reports() {
		if report.Job == long.id {
			t.Errorf("an outcome that is not stored was reported: %+v", report)
		}
	}
	lift()
	e.goOn(50)
	long.expectOnce(frontend)
	b.Restart()
	e.finish()
	if job, err := b.API().Job(t.Context(), "refused"); err == nil {
		t.Errorf("a rejected job was kept: %+v", job)
	}
}

func TestRecoversFromRunningOutOfDescriptors(t *testing.T) {
	t.Parallel()
	frontend := StartFrontend(t)
	b := StartBroker(t, examSettings+frontend.YAML())
	e := startExam(t, b, frontend)
	e.goOn(20)
	const most = 128
	limitProcess(t, b.Process, unix.RLIMIT_NOFILE, most) // and never lifted
	var idle []net.Conn
	for _, address := range []string{b.Clients, b.Workers, b.Events, b.URL} {
		for range most / 2 {
			_, hostPort, _ := strings.Cut(address, "://")
			conn, err := net.Dial("tcp", hostPort)
			must(t, err)
			idle = append(idle, conn)
		}
	}
	Eventually(t, "the descriptors to run out", func() bool {
		_, err := evalOnce(b.Clients, examJob("probe", "none"), 200*time.Millisecond)
		open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", b.Pid()))
		return err != nil && len(open) >= most
	})
	for _, conn := range idle {
		must(t, conn.Close())
	}
	e.goOn(50)
	e.finish()
}

func TestSecondBrokerOnADirectoryIsRefused(t *testing.T) {
	t.Parallel()
	first, second := StartBroker(t, ""), NewBroker(t, "")
	second.Env = append(second.Env, "EVALBROKER_STORE_PATH="+first.StorePath)
	second.Launch()
	r := second.Wait()
	expectExit(t, r, 1, "", first.StorePath)
	expectExit(t, r, 1, "", fmt.Sprint(first.Pid()))
	first.Kill()
	second.Start()
}

func TestDamagedStoreIsRefusedAndSalvaged(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, "")
	b.StartWorker("w")
	_, err := b.API().Pause(Context(t))
	must(t, err)
	for _, id := range []string{"before", "harmed", "after"} {
		submitOverHTTP(t, b, id, "echo "+id)
	}
	b.Stop()
	path := filepath.Join(b.StorePath, "store.db")
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, bytes.ReplaceAll(data, []byte("echo harmed"), []byte("echo farmed")), 0o600))

	b.Launch()
	expectExit(t, b.Wait(), 1, "", "evalbroker store check")
	salvaged := filepath.Join(t.TempDir(), "salvaged")
	for code, args := range [][]string{{"store", "salvage", b.StorePath, salvaged}, {"store", "check", b.StorePath}} {
		if r := Run(t, args...); r.Code != code || !strings.Contains(r.Stdout+r.Stderr, "fails its checksum") {
			t.Errorf("%q: %+v", args, r)
		}
	}
	b.Env = append(b.Env, "EVALBROKER_STORE_PATH="+salvaged)
	b.Start()
	_, err = b.API().Resume(Context(t))
	must(t, err)
	for _, id := range []string{"before", "after"} {
		if job := awaitJobState(t, b, id, protocol.Succeeded); job.Result != id+"\n" {
			t.Errorf("got %+v", job)
		}
	}
	if job, err := b.API().Job(t.Context(), "harmed"); err == nil {
		t.Errorf("the damaged job was kept: %+v", job)
	}
}

func TestStoreLevelsOffBesideAnOldJob(t *testing.T) {
	t.Parallel()
	const rounds, jobs, jobBytes = 12, 100, 64 << 10
	b := StartBroker(t, "history: {max_jobs: 50}\nstore: {max_lag: 1m}")
	for i := range 8 {
		(&ReCodExWorker{Name: fmt.Sprint("w", i), Interval: time.Second}).Start(t, b.Workers)
	}
	b.AwaitStat("worker-count", 8)
	submitOverHTTP(t, b, "old", "in", "meta.delay=24h")
	batch := make([]client.Job, jobs)
	for i := range batch {
		batch[i].Payload = []string{strings.Repeat("x", jobBytes), "out"}
	}
	c := b.Client()
	for round := range rounds {
		must(t, c.SubmitAll(Context(t), batch, func(_ int, _ string, err error) { must(t, err) }))
		b.AwaitStat("evaluated-jobs", (round+1)*jobs)
	}
	b.Restart()
	awaitJobState(t, b, "old", protocol.Queued)
	// The file never shrinks, and the store never holds much more than one round.
	info, err := os.Stat(filepath.Join(b.StorePath, "store.db"))
	must(t, err)
	if written := int64(rounds * jobs * jobBytes); info.Size() > written/2 {
		t.Errorf("store.db has %d bytes after %d were written", info.Size(), written)
	}
}

func TestCleanStopsUnderLoadRepeatNothing(t *testing.T) {
	t.Parallel()
	const jobs, stops = 1000, 3
	frontend := StartFrontend(t)
	b := StartBroker(t, "workers: {grace: 10s, max_liveness: 60}\nstore: {max_lag: 1m}\n"+frontend.YAML())
	var workers []*ReCodExWorker
	for i := range 16 {
		workers = append(workers, (&ReCodExWorker{Name: fmt.Sprint("w", i), Interval: 500 * time.Millisecond}).Start(t, b.Workers))
	}
	b.AwaitStat("worker-count", len(workers))
	batch := slices.Repeat([]client.Job{{Payload: []string{"in", "out"}}}, jobs)
	must(t, b.Client().SubmitAll(Context(t), batch, func(_ int, _ string, err error) { must(t, err) }))
	for range stops {
		reported := len(frontend.Reports())
		Eventually(t, "jobs to finish", func() bool { return len(frontend.Reports()) >= min(reported+50, jobs) })
		b.Stop()
		b.Start()
	}
	Eventually(t, "all jobs and reports to be done", func() bool {
		o, err := b.API().Overview(t.Context())
		return err == nil && o.Queued+o.Running+o.Reports == 0
	})
	runs := 0
	for _, w := range workers {
		runs += len(w.Ran())
	}
	if reports := len(frontend.Reports()); runs != jobs || reports != jobs {
		t.Errorf("%d jobs had %d runs and %d reports", jobs, runs, reports)
	}
}

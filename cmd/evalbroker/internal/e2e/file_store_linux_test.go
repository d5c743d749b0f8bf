package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/testdata/pgtest"
	"github.com/evalbroker/evalbroker/testdata/s3test"
)

// A keptWork is a finished job with a long log, and a queued job with a file. Both must outlast a fault.
type keptWork struct {
	t       *testing.T
	content string
}

// leaveWork returns with dispatch paused, and the worker gone. The flags go to the client and the worker.
func leaveWork(t *testing.T, b *Broker, flags ...string) keptWork {
	t.Helper()
	w := keptWork{t, strings.Repeat("a line of data\n", 5000)}
	worker := b.StartWorker("before", flags...)
	submit := func(args ...string) {
		t.Helper()
		args = append(append([]string{"submit", "--file", "data=" + WriteFile(t, "data", w.content)}, flags...), args...)
		if got := b.Run(args...); got.Code != 0 {
			t.Fatalf("%q gave %+v", args, got)
		}
	}
	submit("--id", "printed", "--wait", "cat data >&2")
	expectExit(t, b.Run("logs", "printed", "--stderr", "--follow"), 0, w.content, "")
	if got := b.Run("pause"); got.Code != 0 {
		t.Fatalf("pause gave %+v", got)
	}
	w.content += "and one more\n"
	submit("--id", "queued", "sha256sum <data")
	worker.Kill()
	return w
}

func (w keptWork) sum() string { return fmt.Sprintf("%x", sha256.Sum256([]byte(w.content))) }

// expect runs the queued job on a worker with an empty cache.
func (w keptWork) expect(b *Broker, flags ...string) {
	w.t.Helper()
	b.StartWorker("after", flags...)
	b.Run("resume")
	if job := awaitJobState(w.t, b, "queued", protocol.Succeeded); !strings.HasPrefix(job.Result, w.sum()) {
		w.t.Errorf("the job read a file with the checksum %q", job.Result)
	}
	expectExit(w.t, b.Run("logs", "printed", "--stderr"), 0, strings.TrimSuffix(w.content, "and one more\n"), "")
}

func storedNames(b *Broker) []string {
	names, _ := filepath.Glob(filepath.Join(b.StorePath, "files", "*"))
	return names
}

// beginUpload returns once the broker has written a part of it.
func beginUpload(t *testing.T, b *Broker) *io.PipeWriter {
	before := len(storedNames(b))
	content, sender := io.Pipe()
	t.Cleanup(func() { _ = sender.Close() })
	go func() { _, _ = b.API().PutFile(Context(t), content) }()
	_, err := sender.Write(make([]byte, 1<<20))
	must(t, err)
	Eventually(t, "the upload to begin", func() bool { return len(storedNames(b)) > before })
	return sender
}

func TestFilesAndLogsOutlastAKillWithCURVEAndAllowLists(t *testing.T) {
	t.Parallel()
	keys := t.TempDir()
	key := func(name string) string { return strings.TrimSpace(Run(t, "keygen", filepath.Join(keys, name)).Stdout) }
	flags := []string{"--server-key=" + key("broker"), "--secret-key-file", filepath.Join(keys, "peer.key")}
	b := StartBroker(t, patientStore+fmt.Sprintf("curve: {secret_key_file: %q}\nclients: &guarded {allow: [127.0.0.1], curve_keys: [%q]}\nworkers: *guarded\n",
		filepath.Join(keys, "broker.key"), key("peer")))
	work := leaveWork(t, b, flags...)
	beginUpload(t, b)
	b.Restart()
	if names := storedNames(b); len(names) != 2 {
		t.Errorf("want the two jobs' files alone, got %q", names)
	}
	work.expect(b, flags...)
}

func TestFilesAndLogsOutlastATakeoverInABucket(t *testing.T) {
	t.Parallel()
	bucket := s3test.Start(t)
	server := pgtest.Start(t)
	settings := func(prefix string) string {
		return patientStore + fmt.Sprintf("files: {url: %q, access_key: %q, secret_key: %q}\n", bucket+prefix, s3test.AccessKey, s3test.SecretKey)
	}
	database := server.NewDatabase(t)
	s := startSite(t, settings("/site"), database, database)
	work := leaveWork(t, s.proxy)
	backup := filepath.Join(t.TempDir(), "store.db")
	s.proxy.Run("backup", backup)
	s.b.Env = append(s.b.Env, longLease)
	launchStandby(t, s.b)
	s.a.Kill()
	s.awaitLeader(s.b)
	work.expect(s.proxy)

	// The backup moves the site to another database and another prefix.
	moved := server.NewDatabase(t)
	expectExit(t, Run(t, "store", "copy", filepath.Dir(backup), moved), 1, "", "--to-files")
	cmd := Command(t, "store", "copy", filepath.Dir(backup), moved, "--to-files", bucket+"/moved")
	cmd.Env = append(cmd.Env, "AWS_ACCESS_KEY_ID="+s3test.AccessKey, "AWS_SECRET_ACCESS_KEY="+s3test.SecretKey)
	expectSummary(t, Start(t, cmd).Wait(), 0, "2 files and 1 log")
	expectSummary(t, Run(t, "store", "check", moved), 1, "in a bucket that was not named")
	b := onPostgres(NewBroker(t, settings("/moved")), moved, longLease)
	b.Start()
	work.expect(b)
}

func expectSummary(t *testing.T, got Result, code int, text string) {
	t.Helper()
	if got.Code != code || !strings.Contains(got.Stdout+got.Stderr, text) {
		t.Errorf("got %+v, want code %d and %q", got, code, text)
	}
}

func TestPostgresAloneRefusesFilesAndKeepsLogs(t *testing.T) {
	t.Parallel()
	b := onPostgres(NewBroker(t, patientStore), pgtest.Start(t).NewDatabase(t), longLease)
	b.Start()
	b.StartWorker("w")
	if got := b.Run("put", WriteFile(t, "data", "x")); got.Code == 0 || !strings.Contains(got.Stderr, "files.url") {
		t.Errorf("put gave %+v", got)
	}
	newHTTPRig(t, b).do("POST files", "x", http.StatusNotImplemented, "files.url")
	b.Run("submit", "--id", "long", "--wait", "seq 5000")
	expectSummary(t, b.Run("logs", "long", "--follow"), 0, "4999\n5000\n")
}

func TestBackupCheckAndCopyCoverFilesAndLogs(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore)
	work := leaveWork(t, b)
	restored, copied, cut := NewBroker(t, patientStore), NewBroker(t, patientStore), NewBroker(t, patientStore)
	backup := filepath.Join(restored.StorePath, "store.db")
	b.Run("backup", backup)
	whole, err := os.ReadFile(backup)
	must(t, err)
	expectSummary(t, Run(t, "store", "check", restored.StorePath), 0, "2 files and 1 log")
	restored.Start()
	restored.Restart()
	work.expect(restored)

	must(t, os.WriteFile(filepath.Join(cut.StorePath, "store.db"), whole[:len(whole)-10_000], 0o600))
	expectSummary(t, Run(t, "store", "check", cut.StorePath), 1, "cut short")
	cut.Launch()
	expectSummary(t, cut.Wait(), 1, "cut short")

	b.Stop()
	expectSummary(t, Run(t, "store", "copy", b.StorePath, copied.StorePath), 0, "2 files and 1 log")
	copied.Start()
	work.expect(copied)

	needed := filepath.Join(b.StorePath, "files", work.sum())
	must(t, os.WriteFile(needed, []byte("rot"), 0o600))
	expectSummary(t, Run(t, "store", "check", b.StorePath), 1, "does not match its checksum")
	expectSummary(t, Run(t, "store", "copy", b.StorePath, t.TempDir()), 1, "does not match its checksum")
	expectSummary(t, Run(t, "store", "salvage", b.StorePath, t.TempDir()), 0, "1 file and 1 log")
	must(t, os.Remove(needed))
	expectSummary(t, Run(t, "store", "check", b.StorePath), 1, `job "queued" needs the file`)
	b.Start()
	b.StartWorker("in vain")
	b.Run("resume")
	if job := awaitJobState(t, b, "queued", protocol.Failed); !strings.Contains(job.Message, "file store does not have it") {
		t.Errorf("the job whose file is lost failed with %q", job.Message)
	}
}

func TestARefusedUploadSaysWhyAndLeavesNothing(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, "files: {max_bytes: 3MiB, max_total: 2MiB}")
	refused := func(size int, cause string) {
		t.Helper()
		content := strings.Repeat("x", size)
		if got := b.Run("put", WriteFile(t, "data", content)); got.Code == 0 || !strings.Contains(got.Stderr, cause) || strings.Contains(got.Stderr, "status 5") {
			t.Errorf("a put of %d bytes gave %+v, want %q", size, got, cause)
		}
		if _, err := b.API().PutFile(Context(t), strings.NewReader(content)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%d bytes over HTTP gave %v, want %q", size, err, cause)
		}
		if names := storedNames(b); len(names) > 0 {
			t.Errorf("the store has %q", names)
		}
	}
	refused(20<<20, "files.max_bytes")
	refused(3<<20, "files.max_total")
	lift := limitProcess(t, b.Process, unix.RLIMIT_FSIZE, 100_000)
	refused(2<<20, "disk is full")
	lift()
	beginUpload(t, b).CloseWithError(io.ErrClosedPipe)
	Eventually(t, "the broken upload to go", func() bool { return len(storedNames(b)) == 0 })
}

func TestALongLogMarksItsGapAndAnEvictedOneSaysSo(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore+"logs: {max_bytes: 10KiB, max_total: 16KiB}")
	b.StartWorker("w")
	const flood, half = 20_000_000, 5 << 10
	script := fmt.Sprintf("printf start; head -c %d /dev/zero; printf end", flood)
	b.Run("submit", "--id", "first", "--wait", "("+script+") >&2")
	got := b.Run("logs", "first", "--stderr", "--follow").Stdout
	head, rest, _ := strings.Cut(got, fmt.Sprintf("\n[evalbroker: %d bytes are left out", flood+len("startend")-2*half))
	_, tail, _ := strings.Cut(rest, "]\n")
	if len(head) != half || len(tail) != half || !strings.HasPrefix(head, "start") || !strings.HasSuffix(tail, "end") {
		t.Errorf("the log has %d bytes: %q", len(got), strings.ReplaceAll(got, "\x00", ""))
	}
	b.Run("submit", "--id", "second", "--wait", "seq 5000")
	Eventually(t, "the first log to make room", func() bool {
		log, err := b.API().Log(Context(t), "first", api.LogQuery{Stderr: true})
		if err == nil {
			must(t, log.Close())
		}
		return err != nil && strings.Contains(err.Error(), "logs.max_total")
	})
}

func TestADrainedWorkersOutputIsServedByTheBroker(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore)
	worker := b.StartWorker("maker")
	b.Run("submit", "--id", "made", "--wait", `echo precious >"$EVALBROKER_OUTPUT/f"`)
	expectSummary(t, b.Run("drain", "maker", "--wait"), 0, "")
	worker.Kill()
	b.Restart()
	job := awaitJobState(t, b, "made", protocol.Succeeded)
	newHTTPRig(t, b).do("GET files/"+job.Output.Sum, "", http.StatusOK, "precious")
	dir := t.TempDir()
	expectSummary(t, b.Run("fetch", "made", dir), 0, "")
	if got, err := os.ReadFile(filepath.Join(dir, "f")); string(got) != "precious\n" {
		t.Errorf("fetched %q, %v", got, err)
	}
}

func TestDrainSaysThatTheFileStoreIsFull(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore+"files: {max_bytes: 1MiB, max_total: 1MiB}")
	b.StartWorker("maker")
	b.Run("submit", "--id", "made", "--wait", `head -c 2000000 /dev/urandom >"$EVALBROKER_OUTPUT/f"`)
	operatorShell{b, t}.run("drain maker --wait", 4, "cannot hand over 1 output: the file store is full: files.max_total")
}

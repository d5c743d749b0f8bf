package bolt

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/broker/internal/store/storetest"
)

const childVariable = "BOLT_TEST_CHILD_DIR"

// child runs the calling test again, in a process of its own.
func child(t *testing.T, dir string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
	cmd.Env = append(os.Environ(), childVariable+"="+dir, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// numberedBatch says which step it is. Some are too large for the journal.
func numberedBatch(step int) []store.Record {
	size := 1 + step%23/22*10*block
	return append(storetest.Churn(step, 10, 20),
		store.Record{Kind: store.Control, Value: strconv.Itoa(step + 1)},
		store.Record{Kind: store.Report, Value: fmt.Sprintf("%0*d", size, step)})
}

func stepsIn(t *testing.T, s *Store) int {
	records := storetest.Load(t, s)
	if len(records) == 0 {
		return 0
	}
	steps, err := strconv.Atoi(records[0].Value)
	must(t, err)
	return steps
}

func TestKillLosesNoCommit(t *testing.T) {
	if dir := os.Getenv(childVariable); dir != "" {
		s := openSmall(t, dir)
		for step := stepsIn(t, s); ; step++ {
			storetest.Commit(t, s, numberedBatch(step)...)
			fmt.Println(step + 1)
		}
	}
	dir, want, steps := t.TempDir(), storetest.Model{}, 0
	for round := range 25 {
		cmd := child(t, dir)
		out, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		confirmed := 0
		for lines, n := bufio.NewScanner(out), 0; lines.Scan(); n++ {
			confirmed, err = strconv.Atoi(lines.Text())
			must(t, err)
			if n == round {
				must(t, cmd.Process.Kill())
			}
		}
		if err := cmd.Wait(); cmd.ProcessState.Exited() {
			t.Fatalf("the child ended by itself: %v", err)
		}
		s := openSmall(t, dir)
		found := stepsIn(t, s)
		if found != confirmed && found != confirmed+1 {
			t.Fatalf("the store has %d steps, and %d were confirmed", found, confirmed)
		}
		for ; steps < found; steps++ {
			want.Apply(numberedBatch(steps)...)
		}
		storetest.Expect(t, s, want.Records()...)
		crash(t, s)
	}
}

func limitFiles(t *testing.T, bytes uint64) (lift func()) {
	var before syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: bytes, Max: before.Max}))
	return func() { must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before)) }
}

func TestFullDiskRefusesAndRecovers(t *testing.T) {
	dir := os.Getenv(childVariable)
	if dir == "" {
		if out, err := child(t, t.TempDir()).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	s := openSmall(t, dir)
	var want []store.Record
	next := func() []store.Record { return storetest.Requests(uint64(len(want)), 10, 500) }
	commit := func() error {
		err := s.Commit(t.Context(), next())
		if err == nil {
			want = append(want, next()...)
		}
		return err
	}
	// The first limit stops a write to the journal halfway, and the second a fold.
	for _, limit := range []uint64{4 * block, 512 << 10} {
		must(t, commit())
		lift := limitFiles(t, limit)
		var err error
		for err == nil && len(want) < 100_000 {
			err = commit()
		}
		for _, err := range []error{err, commit()} {
			if !strings.Contains(fmt.Sprint(err), syscall.EFBIG.Error()) {
				t.Fatalf("a commit past a limit of %d: %v", limit, err)
			}
		}
		storetest.Expect(t, s, want...)
		if limit > 4*block {
			crash(t, s)
			s = openSmall(t, dir) // a restart needs no room
			storetest.Expect(t, s, want...)
		}
		lift()
		must(t, errors.Join(commit(), commit(), commit()))
	}
	crash(t, s)
	expectIn(t, dir, want...)
}

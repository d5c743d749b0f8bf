package runner

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
)

// A keeper takes over before main, so that any program with a Runner can be one.
// Package initialisation also stays on the main thread, whose life is what the
// kernel ties a command's to.
func init() {
	if len(os.Args) == 1 && os.Args[0] == keeperName {
		if err := keep(os.Stdin, os.Stdout); err != nil {
			fmt.Fprintln(os.Stderr, keeperName+":", err)
			os.Exit(1)
		}
		syscall.Exit(0) // os.Exit would first sleep for a second under the race detector.
	}
}

// keeping is the state of a keeper process.
type keeping struct {
	env     []string
	stdin   *os.File
	notices *gob.Encoder

	mu        sync.Mutex
	group     int // of the command, until that has ended
	dismissed bool
}

// keep carries out orders until their pipe closes, and then kills what is left.
func keep(orders io.Reader, notices io.Writer) error {
	// These are caught and not ignored, because commands would inherit the latter.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 1)
	for _, s := range shutdownSignals {
		signal.Notify(signals, s)
	}
	stdin, err := os.Open(os.DevNull)
	if err = errors.Join(err, adoptOrphans()); err != nil {
		return err
	}
	k := &keeping{env: os.Environ(), stdin: stdin, notices: gob.NewEncoder(notices)}
	queue := make(chan order)
	go k.listen(gob.NewDecoder(orders), queue)
	for o := range queue {
		if len(signals) > 0 { // It came between two jobs.
			<-signals
		}
		end, err := k.run(o)
		if err != nil {
			end = &exit{Errno: syscall.EIO}
			errors.As(err, &end.Errno)
		}
		end.KeeperSignalled = len(signals) > 0
		k.tell(notice{Exit: end})
	}
	return nil
}

func (k *keeping) listen(orders *gob.Decoder, queue chan<- order) {
	defer close(queue)
	for {
		var o order
		if orders.Decode(&o) != nil {
			break
		}
		queue <- o
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.dismissed = true; k.group != 0 {
		_ = syscall.Kill(-k.group, syscall.SIGKILL)
		_ = syscall.Kill(k.group, syscall.SIGKILL) // in case it has left its group
	}
}

// tell ignores a failure: the worker is then dead, which listen acts on.
func (k *keeping) tell(n notice) { _ = k.notices.Encode(n) }

func (k *keeping) run(o order) (*exit, error) {
	var streams [3]*stream // descriptors 1, 2 and 3
	for i := range streams {
		s, err := newStream()
		if err != nil {
			return nil, err
		}
		defer s.close()
		streams[i] = s
	}
	pid, err := k.start(o, streams)
	if err != nil {
		return nil, err
	}
	k.tell(notice{Group: pid})
	var end exit
	var readers sync.WaitGroup
	readers.Go(func() { end.Stdout = head(streams[0], o.StdoutBytes) })
	readers.Go(func() { end.Stderr = tail(streams[1]) })
	readers.Go(func() { eachLine(streams[2], func(line string) { k.tell(notice{Progress: line}) }) })
	end.Status, err = k.wait(pid)
	end.Survivors = !killDescendants()
	for _, s := range streams {
		s.finish()
	}
	readers.Wait()
	return &end, err
}

func (k *keeping) start(o order, streams [3]*stream) (pid int, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.dismissed {
		return 0, syscall.ECANCELED
	}
	files := []uintptr{k.stdin.Fd(), streams[0].sink.Fd(), streams[1].sink.Fd(), streams[2].sink.Fd()}
	k.group, err = syscall.ForkExec(o.Path, o.Args, &syscall.ProcAttr{Dir: o.Dir, Env: slices.Concat(k.env, o.Env), Files: files, Sys: commandAttributes()})
	return k.group, err
}

// wait reaps orphans until the command itself ends, and then kills its group.
func (k *keeping) wait(pid int) (status syscall.WaitStatus, err error) {
	for reaped := 0; reaped != pid && (err == nil || errors.Is(err, syscall.EINTR)); {
		reaped, err = syscall.Wait4(-1, &status, 0, nil)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	_ = syscall.Kill(-pid, syscall.SIGKILL)
	k.group = 0
	return status, err
}

package keeper

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// A keeper takes over before main, so that any program with a Pool can be one.
// Package initialisation also stays on the main thread. The kernel ties a command's life
// to that thread, and lets only that thread trace the command.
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
	noInput *os.File
	notices *gob.Encoder
	watch   watch
}

// keep carries out orders until their pipe closes, and then kills what is left.
func keep(requests io.Reader, notices io.Writer) error {
	// These are caught and not ignored, because commands would inherit the latter.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 1)
	for _, s := range ShutdownSignals {
		signal.Notify(signals, s)
	}
	noInput, err := os.Open(os.DevNull)
	if err = errors.Join(err, adoptOrphans()); err != nil {
		return err
	}
	k := &keeping{env: os.Environ(), noInput: noInput, notices: gob.NewEncoder(notices)}
	queue := make(chan *command)
	go k.listen(gob.NewDecoder(requests), queue)
	for c := range queue {
		if len(signals) > 0 { // It came between two commands.
			<-signals
		}
		end, err := k.run(c)
		if err != nil {
			end.Fault = err.Error()
		}
		end.KeeperSignalled = len(signals) > 0
		k.tell(notice{Exit: &end})
	}
	return nil
}

func (k *keeping) listen(requests *gob.Decoder, queue chan<- *command) {
	defer close(queue)
	latest := &command{}
	for {
		var r request
		switch err := requests.Decode(&r); {
		case err != nil:
			latest.kill()
			return
		case r.Watch != nil:
			k.watch.begin(latest, *r.Watch)
		case r.Read:
			reading, _ := k.watch.end()
			k.tell(notice{Reading: &reading})
		case r.Order == nil:
			latest.stop(r.Grace)
		default:
			latest = &command{Order: *r.Order, resident: r.Resident}
			queue <- latest
		}
	}
}

// tell ignores a failure: the worker is then dead, which listen acts on.
func (k *keeping) tell(n notice) { _ = k.notices.Encode(n) }

func (k *keeping) run(c *command) (end Exit, err error) {
	if c.resident {
		return k.runResident(c)
	}
	input := k.noInput
	if c.Stdin != "" {
		if input, err = os.Open(c.Stdin); err != nil {
			return end, fmt.Errorf("opening the job's standard input: %w", err)
		}
		defer input.Close()
	}
	files := []uintptr{input.Fd()}
	var streams [3]*stream // descriptors 1, 2 and 3
	for i := range streams {
		if streams[i], err = newStream(); err != nil {
			return end, fmt.Errorf("starting the command: %w", err)
		}
		defer streams[i].close()
		files = append(files, streams[i].sink.Fd())
	}
	var readers sync.WaitGroup
	end, err = c.run(&syscall.ProcAttr{Dir: c.Dir, Env: k.environment(c), Files: files}, func(group int) {
		k.tell(notice{Group: group})
		readers.Go(func() { eachChunk(streams[0], func(chunk []byte) { k.tell(notice{Stdout: chunk}) }) })
		readers.Go(func() { eachChunk(streams[1], func(chunk []byte) { k.tell(notice{Stderr: chunk}) }) })
		readers.Go(func() { eachLine(streams[2], func(line string) { k.tell(notice{Progress: line}) }) })
	})
	for _, s := range streams {
		s.finish()
	}
	readers.Wait()
	return end, err
}

func (k *keeping) environment(c *command) []string {
	if c.Sandbox != nil {
		return overlay(c.Sandbox.Env, c.Env)
	}
	return overlay(k.env, c.Env)
}

// overlay returns the variables of both lists. Where a name is in both, top wins.
func overlay(base, top []string) []string {
	env := make([]string, 0, len(base)+len(top))
	for _, variable := range base {
		prefix := variable[:strings.IndexByte(variable, '=')+1]
		if !slices.ContainsFunc(top, func(other string) bool { return strings.HasPrefix(other, prefix) }) {
			env = append(env, variable)
		}
	}
	return append(env, top...)
}

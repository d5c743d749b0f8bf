package keeper

import (
	"bufio"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/evalbroker/evalbroker/protocol"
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

// The descriptors that a keeper inherits after the standard ones.
const (
	groupSource = 3 + iota // see [keeper.group]
	groupSink
	firstResident // of [residentFiles], if it is to keep a resident command
)

// keeping is the state of a keeper process. While a command runs, its [relay] has the requests
// and the notices.
type keeping struct {
	env      []string
	noInput  *os.File
	requests *bufio.Reader
	decoder  *gob.Decoder
	notices  *bufio.Writer
	encoder  *gob.Encoder
	watch    watch
	wake     [2]int // a pipe that ends a relay's goroutine
	chunk    [64 << 10]byte
}

// keep carries out orders until their pipe closes, and then kills what is left.
func keep(requests io.Reader, notices io.Writer) (err error) {
	// These are caught and not ignored, because commands would inherit the latter.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 1)
	for _, s := range ShutdownSignals {
		signal.Notify(signals, s)
	}
	syscall.CloseOnExec(groupSource)
	syscall.CloseOnExec(groupSink)
	k := &keeping{env: os.Environ(), requests: bufio.NewReader(requests), notices: bufio.NewWriterSize(notices, 64<<10)}
	k.decoder, k.encoder = gob.NewDecoder(k.requests), gob.NewEncoder(k.notices)
	if k.noInput, err = os.Open(os.DevNull); err == nil {
		k.wake, err = newPipe()
	}
	if err = errors.Join(err, adoptOrphans()); err != nil {
		return err
	}
	for c := k.next(); c != nil; c = k.next() {
		if len(signals) > 0 { // It came between two commands.
			<-signals
		}
		end, err := k.run(c)
		if err != nil {
			end.Fault = err.Error()
		}
		end.KeeperSignalled = len(signals) > 0
		k.tell(notice{Exit: &end})
		k.flush()
	}
	return nil
}

// next waits for an order. It returns nil when there will be no more.
func (k *keeping) next() *command {
	for {
		if k.requests.Buffered() == 0 {
			_, _ = pollBriefly([]unix.PollFd{{Fd: int32(syscall.Stdin), Events: unix.POLLIN}}, quickTime)
		}
		var r request
		if k.decoder.Decode(&r) != nil {
			return nil
		}
		if r.Order != nil {
			return &command{Order: *r.Order, resident: r.Resident}
		}
	}
}

// tell and flush ignore a failure: the worker is then dead, which the end of its requests shows.
func (k *keeping) tell(n notice) { _ = k.encoder.Encode(&n) }
func (k *keeping) flush()        { _ = k.notices.Flush() }

func (k *keeping) run(c *command) (end Exit, err error) {
	input := k.noInput
	if c.Stdin != "" {
		if input, err = os.Open(c.Stdin); err != nil {
			return end, fmt.Errorf("opening the job's standard input: %w", err)
		}
		defer input.Close()
	}
	if c.resident {
		return k.runResident(c)
	}
	r := k.newRelay(c)
	defer r.close()
	if err := r.openStreams(); err != nil {
		return end, fmt.Errorf("starting the command: %w", err)
	}
	files := []uintptr{input.Fd(), uintptr(r.sinks[0]), uintptr(r.sinks[1]), uintptr(r.sinks[2])}
	return k.start(c, files, func(pid int) {
		ended := -1
		// Meanwhile no orphan is reaped, which a limit would count, and no sandbox is traced.
		if c.Sandbox == nil && c.Limits == (protocol.Limits{}) {
			if ended = openEnd(pid); ended >= 0 {
				defer syscall.Close(ended)
			}
		}
		r.begin(ended)
	})
}

// start runs a command, and leaves its process group for the worker to find if the keeper dies.
func (k *keeping) start(c *command, files []uintptr, started func(pid int)) (Exit, error) {
	var group []byte
	defer func() {
		if group != nil {
			_, _ = syscall.Read(groupSource, group)
		}
	}()
	return c.run(&syscall.ProcAttr{Dir: c.Dir, Env: k.environment(c), Files: files}, func(pid int) {
		group = binary.NativeEndian.AppendUint32(nil, uint32(pid))
		_, _ = syscall.Write(groupSink, group)
		started(pid)
	})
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

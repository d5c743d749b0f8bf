package runner

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/resident"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/sandbox"
	"github.com/evalbroker/evalbroker/protocol/worker"
)

// A home is the folder through which jobs' files reach a resident process in a sandbox, whose
// mounts cannot change. It is empty for a process with no sandbox.
//
// The process runs while the worker moves files in and out, and can put links in the writable
// part. So the worker only ever renames that part's own entries, and follows no path through them.
type home string

func makeHome(parent string) (home, error) {
	dir, err := os.MkdirTemp(parent, "resident-")
	if err != nil {
		return "", err
	}
	h := home(dir)
	if err = errors.Join(os.Mkdir(h.writable(), 0o755), os.Mkdir(h.readOnly(), 0o755)); err != nil {
		h.remove()
	}
	return h, err
}

func (h home) writable() string { return string(h) + "/own" }
func (h home) readOnly() string { return string(h) + "/given" }
func (h home) remove()          { _ = os.RemoveAll(string(h)) } // What resists goes with the work directory.

func (h home) binds() []sandbox.Bind {
	return []sandbox.Bind{{Source: h.writable(), Target: "/job/own", Writable: true}, {Source: h.readOnly(), Target: "/job/given"}}
}

// A visit is one job's files, for as long as a resident process has the job.
type visit struct {
	job   *worker.Job
	home  home
	own   *place // where the worker has them
	there place  // where they are meanwhile
	stdin string
	moves [][2]string // what has been moved into the home, and to where
}

// beginVisit returns a visit that must be ended, even with an error. A plain job touches no disk.
func (r *Runner) beginVisit(job *worker.Job, h home) (v *visit, err error) {
	v = &visit{job: job, home: h, own: &place{}, stdin: job.Stdin()}
	v.own.inputs, v.own.output = job.Paths()
	if r.needsFreshDir(job) {
		if v.own.work, err = job.Dir(); err != nil {
			return v, err
		}
	}
	err = v.own.writeNotes(job)
	if v.there = *v.own; err == nil && h != "" {
		err = worker.Trouble(v.moveIn())
	}
	return v, err
}

func (v *visit) moveIn() error {
	for _, mount := range v.job.Mounts() {
		bring := copyFile
		if strings.HasPrefix(mount.Target, v.own.inputs+"/") {
			bring = os.Link // The inputs are read-only as a whole.
		}
		if err := errors.Join(os.RemoveAll(mount.Target), mirror(mount.Source, mount.Target, bring)); err != nil {
			return fmt.Errorf("giving the job its files: %w", err)
		}
	}
	v.there.output = filepath.Join(v.home.writable(), filepath.Base(v.own.output))
	err := v.move(&v.there.work, v.home.writable())
	for _, path := range []*string{&v.there.inputs, &v.there.row, &v.there.endings, &v.stdin} {
		err = errors.Join(err, v.move(path, v.home.readOnly()))
	}
	return err
}

// move puts a file or a folder, if the job has it, into a part of the home.
func (v *visit) move(path *string, into string) error {
	from := *path
	if from == "" {
		return nil
	}
	*path = filepath.Join(into, filepath.Base(from))
	if _, err := os.Lstat(from); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	v.moves = append(v.moves, [2]string{from, *path})
	return os.Rename(from, *path)
}

func copyFile(source, target string) error {
	info, err := os.Lstat(source)
	if err != nil || !info.Mode().IsRegular() {
		return errors.Join(err, os.Link(source, target)) // A symbolic link cannot be changed.
	}
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode())
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}

// seen returns a path as the process sees it.
func (v *visit) seen(path string) string {
	if v.home == "" || path == "" {
		return path
	}
	return "/job" + strings.TrimPrefix(path, string(v.home))
}

func (v *visit) writable() []string { return v.there.writable() }

func (v *visit) describe(r *Runner) *resident.Job {
	p := &v.there
	seen := &place{work: v.seen(p.work), inputs: v.seen(p.inputs), output: v.seen(p.output), row: v.seen(p.row), endings: v.seen(p.endings)}
	env := make([][2]string, 0, 6)
	r.eachVariable(v.job, seen, func(name, value string) { env = append(env, [2]string{name, value}) })
	return &resident.Job{
		ID: v.job.ID, Payload: v.job.Payload, Env: env, Dir: seen.work, Stdin: v.seen(v.stdin), Reservation: v.job.Reservation.Name,
	}
}

// end hands the folders back to package worker, with the output if the job has made one.
func (v *visit) end() (err error) {
	for _, move := range v.moves {
		_ = os.Rename(move[1], move[0]) // The job may have removed it.
	}
	v.own.remove()
	if v.home != "" {
		if _, err := os.Stat(v.home.writable()); err != nil {
			return fmt.Errorf("something cleaned the resident process's folder: %w", err)
		}
	}
	if _, missing := os.Lstat(v.there.output); missing != nil {
		return nil
	}
	if v.home != "" {
		if err := os.Rename(v.there.output, v.own.output); err != nil {
			return err
		}
	}
	_, err = v.job.OutputDir()
	return err
}

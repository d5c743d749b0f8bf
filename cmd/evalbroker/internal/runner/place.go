package runner

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/sandbox"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/worker"
)

// mostMounts bounds the inputs that are bound one by one. Each mount makes the next one
// slower, and bubblewrap takes only some thousands.
const mostMounts = 32

// A place is a job's folders and files on the worker's disk. Those that it lacks are empty.
type place struct {
	work, inputs, output string
	row, endings         string
	sandboxed            bool
}

// makePlace returns a place that must be removed, even with an error.
func (r *Runner) makePlace(job *worker.Job) (p *place, err error) {
	p = &place{sandboxed: r.config.Sandbox != nil}
	if p.inputs, err = job.InputDir(); err != nil {
		return p, err
	}
	if p.output, err = job.OutputDir(); err != nil {
		return p, err
	}
	if p.sandboxed || r.needsFreshDir(job) {
		if p.work, err = job.Dir(); err != nil {
			return p, err
		}
	}
	return p, p.writeNotes(job)
}

// needsFreshDir includes a job with a disk limit, since in a shared directory nobody could tell
// which job has written what.
func (r *Runner) needsFreshDir(job *worker.Job) bool {
	return r.config.Scratch || job.HasFiles() || r.limitsOf(job.Limits).Disk != 0
}

// writeNotes puts a job's row and endings beside its folders, so that the job finds nothing
// unasked for in those.
func (p *place) writeNotes(job *worker.Job) (err error) {
	if job.Row != "" {
		p.row = p.inputs + "-row.json"
		err = os.WriteFile(p.row, []byte(job.Row+"\n"), 0o444)
	}
	if len(job.Endings) > 0 && err == nil {
		states := map[string]protocol.State{}
		for _, ending := range job.Endings {
			states[ending.ID] = ending.State
		}
		text, _ := json.Marshal(states) // Strings always can be.
		p.endings = p.inputs + "-endings.json"
		err = os.WriteFile(p.endings, append(text, '\n'), 0o444)
	}
	return worker.Trouble(err)
}

// remove leaves the folders to package worker.
func (p *place) remove() {
	for _, file := range []string{p.row, p.endings} {
		if file != "" {
			_ = os.Remove(file)
		}
	}
}

func (p *place) writable() []string {
	if p.work == "" {
		return []string{p.output}
	}
	return []string{p.work, p.output}
}

// layout says where a sandbox has each part of the place.
func (p *place) layout() []sandbox.Bind {
	return slices.DeleteFunc([]sandbox.Bind{
		{Source: p.work, Target: "/job/work", Writable: true},
		{Source: p.output, Target: "/job/output", Writable: true},
		{Source: p.inputs, Target: "/job/inputs"},
		{Source: p.row, Target: "/job/row.json"},
		{Source: p.endings, Target: "/job/endings.json"},
	}, func(bind sandbox.Bind) bool { return bind.Source == "" })
}

// seen returns a path of the place as the job sees it.
func (p *place) seen(path string) string {
	if !p.sandboxed {
		return path
	}
	for _, bind := range p.layout() {
		if path == bind.Source || strings.HasPrefix(path, bind.Source+"/") {
			return bind.Target + path[len(bind.Source):]
		}
	}
	return path
}

// binds returns all that a sandbox gets of a job's own.
func (p *place) binds(mounts []worker.Mount) ([]sandbox.Bind, error) {
	binds := p.layout()
	for i, mount := range mounts {
		if i < mostMounts || !strings.HasPrefix(mount.Target, p.inputs+"/") {
			binds = append(binds, sandbox.Bind{Source: mount.Source, Target: p.seen(mount.Target)})
			continue
		}
		// The folder of inputs is read-only as a whole, so hard links in it are as safe.
		if err := mirror(mount.Source, mount.Target, os.Link); err != nil {
			return nil, fmt.Errorf("giving the job its inputs: %w", err)
		}
	}
	return binds, nil
}

// mirror makes the folders of a tree again, and has bring make the rest.
func mirror(source, target string, bring func(source, target string) error) error {
	return filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(target+path[len(source):], 0o755)
		}
		return bring(path, target+path[len(source):])
	})
}

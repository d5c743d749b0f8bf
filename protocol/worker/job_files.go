package worker

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/evalbroker/evalbroker/protocol/internal/filecache"
)

// A Mount is a file, a folder or an earlier job's output that a job was given.
type Mount struct {
	// Source is where it is. That is Target itself, unless [Config.MountsReadOnly] is set.
	Source string
	// Target is where the job expects it: under [Job.Dir] or [Job.InputDir].
	Target string
}

// jobFiles is what a job has on the disk. All but the folders is set before the handler starts.
type jobFiles struct {
	work, inputs, output folder

	reusable atomic.Bool // see [Job.ReuseFolders]
	hasFiles bool
	stdin    string
	mounts   []Mount
	loans    []*filecache.Loan
}

func (f *jobFiles) folders() []*folder { return []*folder{&f.work, &f.inputs, &f.output} }

// Dir returns a fresh working directory that holds the job's files and nothing else. It is
// removed after the job. The job may change its files: the next job gets them as they were.
func (j *Job) Dir() (string, error) { return j.files.work.create() }

// HasFiles says whether the job brings files, and so expects to start in [Job.Dir].
func (j *Job) HasFiles() bool { return j.files.hasFiles }

// Stdin returns the path of the file that is the job's standard input, or "" if it has none.
// The file is this job's alone, and is in none of its folders.
func (j *Job) Stdin() string { return j.files.stdin }

// Mounts lists the job's files and inputs, for a sandbox to bind read-only.
func (j *Job) Mounts() []Mount { return slices.Clone(j.files.mounts) }

// InputDir returns the folder with the outputs of the jobs that this one comes
// after. Each is in a folder named for its job's ID, in which a slash, a percent
// sign, a control character, and the dots of . and .. are written as %XX.
func (j *Job) InputDir() (string, error) { return j.files.inputs.create() }

// OutputDir returns an empty folder. If the job succeeds, what it has left there
// is kept for the jobs that come after it. With the option KeepOutput, it is kept
// after a failure too.
func (j *Job) OutputDir() (string, error) { return j.files.output.create() }

// Paths returns where [Job.InputDir] and [Job.OutputDir] are, without making either. A handler
// whose job has made the output folder itself must call OutputDir afterwards, to have it kept.
func (j *Job) Paths() (inputs, output string) { return j.files.inputs.path, j.files.output.path }

// A folder is created on first use, so a job that needs no files touches no disk.
type folder struct {
	path    string
	scratch *scratch

	mu      sync.Mutex
	created bool
	origin  spare
}

func (f *folder) create() (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.created {
		if err := f.scratch.create(f); err != nil {
			return "", Trouble(err)
		}
		f.created = true
	}
	return f.path, nil
}

func (f *folder) exists() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.created
}

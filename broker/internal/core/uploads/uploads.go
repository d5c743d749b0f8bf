// Package uploads owns the references that runs have to the file store, which keeps a file
// for as long as it has any. The bytes never come here.
package uploads

import (
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
	"github.com/evalbroker/evalbroker/protocol"
)

// Uploads is those references.
type Uploads struct {
	*env.Env
	byRun map[*jobs.Run][]string
}

// New returns Uploads with no references.
func New(e *env.Env, table *jobs.Table) *Uploads {
	u := &Uploads{Env: e, byRun: map[*jobs.Run][]string{}}
	table.OnGone(u.release)
	return u
}

// SumsOf returns the files that a job brings.
func SumsOf(named protocol.Options) (sums []string) {
	for _, file := range named.Files {
		sums = append(sums, strings.Clone(file.Sum))
	}
	if named.Stdin != "" {
		sums = append(sums, strings.Clone(named.Stdin))
	}
	return sums
}

// Claim refers to a new job's files, or refuses the job if one is not stored. Give the result
// to [Uploads.Assign] once the job has its run. Asking first would not do, since the file could go in between.
func (u *Uploads) Claim(named protocol.Options) (sums []string, err error) {
	sums = SumsOf(named)
	for i, sum := range sums {
		if !u.Files.Keep(sum) {
			u.releaseAll(sums[:i+1])
			return nil, u.missing(sum, purpose(named, i))
		}
	}
	return sums, nil
}

// Check refuses a job with a file that it may not use, in the words for one that is not stored.
func (u *Uploads) Check(headers []string, mayUse func(sum string) bool) error {
	named, _ := specs.Named(headers) // A malformed job is refused when it is admitted.
	for i, sum := range SumsOf(named) {
		if !mayUse(sum) {
			return u.missing(sum, purpose(named, i))
		}
	}
	return nil
}

// purpose says what a job wants the ith of its [SumsOf] for.
func purpose(named protocol.Options, i int) string {
	if i == len(named.Files) {
		return "standard input"
	}
	return "file " + clip.Quote(named.Files[i].Name)
}

func (u *Uploads) missing(sum, purpose string) error {
	switch why := u.Files.Refusal(); {
	case why != "":
		return refusal.New(refusal.ErrInvalid, "The job has files, but %s.", why)
	case !u.Files.Listed():
		return refusal.New(refusal.ErrUnavailable, "The broker has not listed its file store yet.")
	}
	return refusal.New(refusal.ErrMissingFile, "The file store does not have %s%s, the job's %s. "+
		"A file that no unfinished job needs goes after files.retention (%s), or sooner for files.max_total. "+
		"Upload it with evalbroker put, and try again.", protocol.SumPrefix, sum, purpose, u.Config.Files.Retention)
}

// Assign gives a run the references from [Uploads.Claim].
func (u *Uploads) Assign(r *jobs.Run, sums []string) {
	if len(sums) > 0 {
		u.byRun[r] = sums
	}
}

// Restore refers to a stored run's files, whether they are there or not.
func (u *Uploads) Restore(r *jobs.Run, named protocol.Options) {
	sums := SumsOf(named)
	for _, sum := range sums {
		u.Files.Keep(sum)
	}
	u.Assign(r, sums)
}

// Finished lets go of the files of a run whose outcome is stored, unless it may be run again for its output.
func (u *Uploads) Finished(r *jobs.Run) {
	if !r.Spec().Rebuild {
		u.release(r)
	}
}

func (u *Uploads) release(r *jobs.Run) {
	if sums, has := u.byRun[r]; has {
		delete(u.byRun, r)
		u.releaseAll(sums)
	}
}

func (u *Uploads) releaseAll(sums []string) {
	for _, sum := range sums {
		u.Files.Release(sum)
	}
}

package submit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// A sweep is sent, and then waited for, in parts of this size, which bounds the memory.
const (
	partJobs  = 10_000
	partBytes = 8 << 20
)

// A sweepSubmission sends all jobs of a sweep, and only then waits for them. So once it waits,
// an interruption leaves the whole batch with the broker.
type sweepSubmission struct {
	client *client.Client
	files  *uploader
	sweep  *sweep
	wait   bool
	*printer

	batch      string
	accepted   []bool // by the job's place in the sweep
	answered   int
	rejections rejections
}

func (s *sweepSubmission) run(ctx context.Context) error {
	if err := s.files.sendAll(ctx, s.files.local.inOrder); err != nil {
		return fmt.Errorf("%w\nnothing was submitted", err)
	}
	s.batch, s.accepted = s.sweep.name(), make([]bool, s.sweep.total)
	if err := s.announce(ctx); err != nil {
		return err
	}
	err := s.inParts("submitting", func(first int, jobs []client.Job) error { return s.send(ctx, first, jobs) })
	s.rejections.explain(s.printer, s.batch)
	if err != nil {
		return fmt.Errorf("stopped with verdicts on %d of %d jobs: %w\nThe accepted jobs go on.\n%s\n%s",
			s.answered, s.sweep.total, plainly(ctx, err), s.howToComplete(), howToReturn(s.batch, ""))
	}
	if s.wait {
		err = s.inParts("waiting", func(first int, jobs []client.Job) error { return s.await(ctx, first, jobs) })
	}
	if err != nil {
		return fmt.Errorf("stopped waiting for the batch %s, whose jobs go on: %w\n%s", s.batch, plainly(ctx, err), howToReturn(s.batch, ""))
	}
	if err = s.result(s.sweep.total); s.counts[protocol.Failed] > 0 {
		err = fmt.Errorf("%w\nTo run the failed jobs again: evalbroker retry --batch %s --state failed", err, shellWord(s.batch))
	}
	return err
}

func (s *sweepSubmission) howToComplete() string {
	if s.sweep.base.Options.Once {
		return "To submit the rest, run the same command again. No job runs twice."
	}
	return "To submit the rest, run the same command again. With --once=false, the finished jobs run again too."
}

// announce prints the batch's name, and says whether the broker has seen the batch before.
func (s *sweepSubmission) announce(ctx context.Context) error {
	var state protocol.State
	for it, err := range s.sweep.items(func(string) {}) {
		if err == nil {
			state, err = s.client.State(ctx, s.batch+"/"+it.index)
		}
		if err != nil {
			return plainly(ctx, err)
		}
		break
	}
	options := s.sweep.base.Options
	if s.wait || s.json {
		s.note("the batch %s has %s", s.batch, countJobs(s.sweep.total))
	} else if _, err := fmt.Fprintln(s.out, terminal.Clean(s.batch)); err != nil {
		return err
	}
	if state == protocol.Unknown || !options.Once {
		return nil
	}
	s.note("the broker knows this batch, so only the jobs that it lacks will run. To run all again, give another --batch, or --once=false")
	if !options.At.IsZero() {
		s.note("those jobs start no sooner than %s, and the others keep their time", options.At.Local().Format(time.DateTime))
	}
	return nil
}

// inParts is one pass over the sweep, under one progress bar. First is the place of a part's first job.
func (s *sweepSubmission) inParts(label string, do func(first int, jobs []client.Job) error) error {
	s.bar = terminal.NewProgress(s.log, label, s.sweep.total)
	defer s.bar.Close()
	var jobs []client.Job
	first, bytes := 0, 0
	for it, err := range s.sweep.items(func(string) {}) {
		var job client.Job
		if err == nil {
			job, err = s.sweep.job(s.batch, it)
		}
		if err != nil {
			return err
		}
		jobs, bytes = append(jobs, job), bytes+len(it.row.JSON)
		if len(jobs) < partJobs && bytes < partBytes && first+len(jobs) < s.sweep.total {
			continue
		}
		if err := do(first, jobs); err != nil {
			return err
		}
		first, jobs, bytes = first+len(jobs), jobs[:0], 0
	}
	return nil
}

// send gives a second try to the jobs whose files the broker has lost since their upload.
func (s *sweepSubmission) send(ctx context.Context, first int, jobs []client.Job) error {
	var again []client.Job
	var places []int
	err := s.client.SubmitAll(ctx, s.files.withSums(jobs), func(i int, id string, err error) {
		if s.files.canMend(jobs[i], err) {
			again, places = append(again, jobs[i]), append(places, first+i)
		} else {
			s.verdict(first+i, id, err)
		}
	})
	if err == nil {
		again, err = s.files.upload(ctx, again)
	}
	if err != nil {
		return err
	}
	return s.client.SubmitAll(ctx, again, func(i int, id string, err error) { s.verdict(places[i], id, err) })
}

// verdict prints a line only with --json. For a person, the rejections are summed up at the end.
func (s *sweepSubmission) verdict(place int, id string, err error) {
	s.answered++
	s.bar.Add(1)
	line := verdictLine(id, err)
	if s.accepted[place] = err == nil; err != nil {
		s.rejections.add(id, err)
	} else if s.wait {
		return
	}
	if s.json {
		s.print(line)
	} else {
		s.counts[line.State]++
	}
}

func (s *sweepSubmission) await(ctx context.Context, first int, jobs []client.Job) error {
	outcomes := inOrder{printer: s.printer}
	defer outcomes.early.close()
	var ids []string
	for i, job := range jobs {
		if s.accepted[first+i] {
			outcomes.expect(len(ids), job.ID)
			ids = append(ids, job.ID)
		}
	}
	s.bar.Add(len(jobs) - len(ids))
	err := s.client.WaitAll(ctx, ids, outcomes.outcome)
	outcomes.flush(func(string) {})
	return err
}

// rejections counts the jobs of a sweep that were not accepted, by their cause. The jobs are
// alike, so one example explains them all.
type rejections []rejectionGroup

type rejectionGroup struct {
	code    protocol.RejectCode
	jobs    int
	example submitLine
}

func (r *rejections) add(id string, err error) {
	group := rejectionGroup{jobs: 1, example: verdictLine(id, err)}
	if rejection, ok := errors.AsType[*client.RejectedError](err); ok {
		group.code = rejection.Code
	}
	i := slices.IndexFunc(*r, func(g rejectionGroup) bool { return g.code == group.code && g.example.State == group.example.State })
	if i < 0 {
		*r = append(*r, group)
	} else {
		(*r)[i].jobs++
	}
}

func (r rejections) explain(p *printer, batch string) {
	for _, g := range r {
		p.note("%s %s, starting with %s: %s", countJobs(g.jobs), g.example.State, g.example.ID, g.example.Message)
		switch {
		case g.code == protocol.RejectConflict && strings.HasPrefix(g.example.Message, "Another job"):
			p.note("the batch %s has those jobs already, with other arguments, options, rows or files, and they stay as they are. "+
				"To run the new ones, give another --batch. To replace finished ones, add --once=false", batch)
		case g.code == protocol.RejectNoWorker:
			p.note("to queue the jobs until a worker connects, add --wait-for-worker 1h")
		case g.code == protocol.RejectLimit:
			p.note("when the broker has room for them, run the same command again")
		case g.code == protocol.RejectUnavailable || g.code == protocol.RejectFrozen || g.example.State == submitUnconfirmed:
			p.note("to submit them later, run the same command again")
		}
	}
}

func countJobs(n int) string {
	if n == 1 {
		return "1 job"
	}
	return fmt.Sprint(n, " jobs")
}

package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// submitAll takes JSON Lines, and submits none unless all are well formed.
func (s *Server) submitAll(r *http.Request) (none api.Verdicts, err error) {
	jobs, err := readSubmissions(r)
	if err != nil {
		return none, err
	}
	if _, err := s.leader(r); err != nil {
		return none, err
	}
	verdicts := api.Verdicts{Jobs: make([]api.Verdict, 0, len(jobs))}
	var trouble error
	for len(jobs) > 0 {
		part := jobs[:min(len(jobs), chunk)]
		answers := make([]error, len(part))
		if trouble == nil {
			trouble = s.submitPart(r.Context(), part, answers)
		} else {
			for i := range answers {
				answers[i] = errors.New("it was not submitted, since those before it got no answer")
			}
		}
		for i, err := range answers {
			v := api.Verdict{ID: part[i].ID, Status: http.StatusCreated}
			if err == nil {
				verdicts.Accepted++
			} else {
				v.Status, v.Error = statusOf(err), err.Error()
			}
			verdicts.Jobs = append(verdicts.Jobs, v)
		}
		jobs = jobs[len(part):]
	}
	return verdicts, nil
}

// submitPart hands jobs over in one callback, which keeps their order and gives them one commit.
// It returns an error if some got no answer.
func (s *Server) submitPart(ctx context.Context, jobs []protocol.Eval, answers []error) error {
	ctx, cancel := context.WithTimeout(ctx, patience-5*time.Second)
	defer cancel()
	type answer struct {
		job int
		err error
	}
	given := make(chan answer, len(jobs))
	for i := range answers {
		answers[i] = errors.New("the broker is stopping or did not answer in time, and the job may still be stored")
	}
	_, err := view(ctx, s, func(c *core.Core) (struct{}, error) {
		for i, job := range jobs {
			agent(ctx, c).Submit(job, func(err error) { given <- answer{i, err} })
		}
		return struct{}{}, nil
	})
	for n := 0; err == nil && n < len(jobs); n++ {
		select {
		case a := <-given:
			answers[a.job] = a.err
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// mostInBulk bounds the jobs of one request, which may be as short as {}.
const mostInBulk = 100_000

func readSubmissions(r *http.Request) (jobs []protocol.Eval, err error) {
	data, err := readBody(r)
	if err != nil {
		return nil, err
	}
	number, order := 0, lineOrder{map[string]bool{}, map[string]int{}}
	for line := range bytes.Lines(data) {
		if number++; len(trimJSON(line)) == 0 {
			continue
		}
		job, err := parseSubmission(line)
		if err == nil {
			err = order.add(number, job)
		}
		if err != nil {
			return nil, invalid("line %d: %v; no job was submitted", number, err)
		}
		if jobs = append(jobs, job); len(jobs) > mostInBulk {
			return nil, httpError(http.StatusRequestEntityTooLarge, "a request takes at most %d jobs", mostInBulk)
		}
	}
	if len(jobs) == 0 {
		return nil, invalid("the body has no jobs; want a JSON object on each line")
	}
	return jobs, nil
}

// A lineOrder checks that no job stands below one that comes after it. That one would be
// rejected or, worse, take the outcome of an earlier run for the one that it waits for.
type lineOrder struct {
	seen    map[string]bool
	awaited map[string]int // IDs not seen yet, each with a line that comes after it
}

func (o lineOrder) add(line int, job protocol.Eval) error {
	options, err := protocol.ParseOptions(job.Headers)
	if err != nil {
		return err
	}
	if above, ok := o.awaited[job.ID]; ok {
		return fmt.Errorf("line %d comes after %.200q, so move this line above it", above, job.ID)
	}
	o.seen[job.ID] = true
	for _, id := range slices.Concat(options.After, options.AfterAny) {
		if !o.seen[id] {
			o.awaited[id] = line
		}
	}
	return nil
}

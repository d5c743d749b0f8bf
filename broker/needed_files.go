package broker

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/protocol"
)

// neededFiles finds the files that a stopped store's live jobs need and that it lacks.
type neededFiles struct {
	jobs  map[uint64]jobFiles // the live ones that have files
	found map[string]bool
}

type jobFiles struct {
	id   string
	sums []string
}

func newNeededFiles() neededFiles { return neededFiles{map[uint64]jobFiles{}, map[string]bool{}} }

// note takes a job's request, and later its status.
func (n neededFiles) note(record store.Record) {
	switch record.Kind {
	case store.Request:
		if job := filesOf(records.Request(record.Value)); len(job.sums) > 0 {
			n.jobs[record.Key] = job
		}
	case store.Status:
		if _, hasFiles := n.jobs[record.Key]; !hasFiles {
			return
		}
		if status, err := records.DecodeStatus(record.Value); err == nil && status.State.Final() {
			delete(n.jobs, record.Key)
		}
	default:
	}
}

func filesOf(request records.Request) (job jobFiles) {
	if !strings.Contains(string(request), protocol.OptionPrefix) || request.Check() != nil {
		return job
	}
	options, _ := protocol.ParseOptions(request.Meant(nil)) // They were checked before the job was accepted.
	for _, file := range options.Files {
		job.sums = append(job.sums, strings.Clone(file.Sum))
	}
	if options.Stdin != "" {
		job.sums = append(job.sums, strings.Clone(options.Stdin))
	}
	job.id = strings.Clone(request.ID())
	return job
}

// missing returns a finding for each file that is lacking, with the first job that needs it.
func (n neededFiles) missing() (findings []string) {
	told := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(n.jobs)) {
		job := n.jobs[key]
		for _, sum := range job.sums {
			if !n.found[sum] && !told[sum] {
				told[sum] = true
				findings = append(findings, fmt.Sprintf("job %.200q needs the file %s, which is missing or in a bucket that was not named", job.id, sum))
			}
		}
	}
	return findings
}

package submit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// A pipelineStep is a job on the path of the search, and the dependencies that are left to visit.
type pipelineStep struct {
	job   int
	after []string
}

// orderJobs moves each job's dependencies ahead of it, and otherwise keeps the
// file's order. An ID that is not in the file is left for the broker to know.
func orderJobs(lines []jobLine) ([]client.Job, error) {
	index := make(map[string]int, len(lines))
	for i, l := range lines {
		index[l.ID] = i
	}
	ordered := make([]client.Job, 0, len(lines))
	seen, placed := make([]bool, len(lines)), make([]bool, len(lines))
	var path []pipelineStep
	visit := func(i int) {
		if !seen[i] {
			seen[i] = true
			path = append(path, pipelineStep{i, dependencies(lines[i].Job)})
		}
	}
	for root := range lines {
		for visit(root); len(path) > 0; {
			top := &path[len(path)-1]
			if len(top.after) == 0 {
				placed[top.job] = true
				ordered, path = append(ordered, lines[top.job].Job), path[:len(path)-1]
				continue
			}
			next, inFile := index[top.after[0]]
			top.after = top.after[1:]
			if !inFile {
				continue
			}
			if seen[next] && !placed[next] {
				return nil, cycleError(lines, path, next)
			}
			visit(next)
		}
	}
	return ordered, nil
}

// dependencies are the jobs of after and after_any, also those that a line gives as headers.
func dependencies(job client.Job) []string {
	var ids []string
	for _, header := range job.Headers {
		option, _ := protocol.ParseOptions([]string{header}) // The broker judges what this version cannot read.
		ids = append(append(ids, option.After...), option.AfterAny...)
	}
	return slices.Concat(ids, job.Options.After, job.Options.AfterAny)
}

func cycleError(lines []jobLine, path []pipelineStep, first int) error {
	const most = 10
	cycle := path[slices.IndexFunc(path, func(s pipelineStep) bool { return s.job == first }):]
	var names []string
	for _, step := range cycle[:min(most, len(cycle))] {
		names = append(names, fmt.Sprintf("%q (line %d)", lines[step.job].ID, lines[step.job].line))
	}
	if len(cycle) > most {
		names = append(names, fmt.Sprintf("%d more", len(cycle)-most))
	}
	return fmt.Errorf("these jobs form a cycle: %s after %q", strings.Join(names, " after "), lines[first].ID)
}

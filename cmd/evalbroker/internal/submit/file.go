package submit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/jsonobject"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// mostProblems is how many of a file's problems are listed.
const mostProblems = 20

// A source is an open job file or table.
type source struct {
	io.ReadCloser
	name string
	dir  string // where the relative paths in it start; see [origin]
}

func openSource(path string, stdin io.Reader) (source, error) {
	if path == "-" {
		return source{ReadCloser: io.NopCloser(stdin), name: "standard input"}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return source{}, err
	}
	in := source{ReadCloser: file, name: path}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && !strings.HasPrefix(path, "/dev/") {
		in.dir, _ = filepath.Split(path)
	}
	return in, nil
}

// A jobLine is a job and where its file has it.
type jobLine struct {
	client.Job
	line int
}

// loadJobs reads a whole file of jobs, and returns each after those it depends on.
func loadJobs(path string, stdin io.Reader, defaults jobSpec) ([]client.Job, error) {
	in, err := openSource(path, stdin)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	name := in.name
	defaults.from.dir = in.dir
	data, err := io.ReadAll(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	lines, problems := parseJobLines(data, defaults)
	if len(lines) == 0 && len(problems) == 0 {
		return nil, fmt.Errorf("%s has no jobs", name)
	}
	for i, problem := range problems {
		problems[i] = fmt.Errorf("%s: %w", name, problem)
	}
	if ext := strings.ToLower(filepath.Ext(path)); len(problems) > 0 && (ext == ".csv" || ext == ".tsv") {
		problems = append(problems, errors.New("--from reads JSON Lines; for one job for each row of a table, use --each"))
	}
	if len(problems) > 0 {
		return nil, errors.Join(append(problems, errors.New("nothing was submitted"))...)
	}
	jobs, err := orderJobs(lines)
	if err != nil {
		return nil, fmt.Errorf("%s: %w\nnothing was submitted", name, err)
	}
	return jobs, nil
}

// parseJobLines reads objects with any white space between them, so that line
// ends and empty lines make no difference.
func parseJobLines(data []byte, defaults jobSpec) (jobs []jobLine, problems []error) {
	data = bytes.ReplaceAll(data, []byte("\n\ufeff"), []byte("\n")) // where files were joined
	decoder := json.NewDecoder(bytes.NewReader(data))
	firstLine := map[string]int{}
	line, counted := 1, 0
	for len(problems) < mostProblems {
		rest := bytes.TrimLeft(data[decoder.InputOffset():], " \t\r\n")
		if len(rest) == 0 {
			return jobs, problems
		}
		start := len(data) - len(rest)
		line, counted = line+bytes.Count(data[counted:start], []byte("\n")), start
		var object json.RawMessage
		if err := decoder.Decode(&object); err != nil {
			return nil, append(problems, fmt.Errorf("line %d: not a JSON object: %w", line, jsonobject.ExplainSyntax(err, rest)))
		}
		job, err := parseJobLine(object, defaults)
		if first, twice := firstLine[job.ID]; twice {
			err = fmt.Errorf("the ID %q is on line %d already", job.ID, first)
		} else if job.ID != "" {
			firstLine[job.ID] = line
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("line %d: %w", line, err))
		}
		jobs = append(jobs, jobLine{job, line})
	}
	return nil, append(problems, fmt.Errorf("gave up after line %d", line))
}

func parseJobLine(object []byte, defaults jobSpec) (client.Job, error) {
	switch {
	case object[0] != '{':
		return client.Job{}, errors.New(`want one object a line, such as {"id": "a", "payload": ["x"]}`)
	case !utf8.Valid(object):
		return client.Job{}, errors.New("the text is not UTF-8: save the file in that encoding")
	}
	spec, err := defaults.withLine(object, options)
	if err != nil {
		return client.Job{}, err
	}
	return spec.job()
}

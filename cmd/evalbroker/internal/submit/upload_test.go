package submit

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// A forgetfulBroker loses a content's first uploads, which a real one does too rarely for a test.
type forgetfulBroker struct {
	loses map[string]int // by content

	mu       sync.Mutex
	uploads  []string
	contents map[string]string // by checksum
	accepted []string          // each an ID, and NAME=CONTENT for its files
}

func (b *forgetfulBroker) Put(ctx context.Context, path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		data = []byte("a folder")
	}
	return b.PutReader(ctx, strings.NewReader(string(data)))
}

func (b *forgetfulBroker) PutReader(_ context.Context, r io.Reader) (string, error) {
	data, err := io.ReadAll(r)
	content, sum := string(data), fmt.Sprintf("%x", sha256.Sum256(data))
	if content == "huge" {
		return "", errors.New("too large")
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.uploads = append(b.uploads, content)
	if b.loses[content] > 0 {
		b.loses[content]--
	} else {
		b.contents[sum] = content
	}
	return sum, err
}

func (b *forgetfulBroker) Submit(_ context.Context, job client.Job) (string, error) {
	line := job.ID
	files := job.Options.Files
	if job.Options.Stdin != "" {
		files = append(slices.Clone(files), protocol.File{Name: "stdin", Sum: job.Options.Stdin})
	}
	for _, file := range files {
		content, found := b.contents[file.Sum]
		if !found {
			return job.ID, &client.RejectedError{ID: job.ID, Reason: "no " + file.Name, Code: protocol.RejectMissingFile}
		}
		line += " " + file.Name + "=" + content
	}
	for _, id := range job.Options.After {
		if !slices.ContainsFunc(b.accepted, func(line string) bool { return strings.Fields(line)[0] == id }) {
			return job.ID, &client.RejectedError{ID: job.ID, Reason: "no " + id, Code: protocol.RejectNotFound}
		}
	}
	b.accepted = append(b.accepted, line)
	return job.ID, nil
}

func (b *forgetfulBroker) SubmitAll(ctx context.Context, jobs []client.Job, verdict func(int, string, error)) error {
	return b.SubmitAndWait(ctx, jobs, verdict, func(int, protocol.Outcome) {})
}

func (b *forgetfulBroker) SubmitAndWait(ctx context.Context, jobs []client.Job, verdict func(int, string, error), outcome func(int, protocol.Outcome)) error {
	for i, job := range jobs {
		id, err := b.Submit(ctx, job)
		verdict(i, id, err)
		if err == nil {
			outcome(i, protocol.Outcome{ID: id, State: protocol.Succeeded})
		}
	}
	return nil
}

// enterSampleFolder makes a working directory whose files each hold a short word.
func enterSampleFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{"a.c": "top", "jobs/a.c": "near", "jobs/t/1.in": "one", "k=v.csv": "kv", "big": "huge", "jobs/ž": "z"} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
}

// submitTo submits the lines as the file jobs/all.jsonl, with "typed" on standard input.
func submitTo(t *testing.T, b *forgetfulBroker, wait bool, flags string, lines ...string) (output string, err error) {
	t.Helper()
	if err := os.WriteFile("jobs/all.jsonl", []byte(strings.Join(lines, "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	defaults, err := parseFlags(options, strings.Fields(flags)...)
	if err != nil {
		return "", err
	}
	defer defaults.from.files.close()
	jobs, err := loadJobs("jobs/all.jsonl", nil, defaults)
	if err != nil {
		return "", err
	}
	b.contents = map[string]string{}
	files := &uploader{store: b, local: defaults.from.files, stdin: strings.NewReader("typed"), log: io.Discard}
	var out strings.Builder
	err = (&bulkSubmission{client: b, files: files, printer: newPrinter(&out, io.Discard, false), wait: wait}).run(t.Context(), jobs)
	slices.Sort(b.uploads)
	return out.String(), err
}

func TestEachFileIsSentOnceAndFoundBesideTheJobFile(t *testing.T) {
	enterSampleFolder(t)
	var b forgetfulBroker
	_, err := submitTo(t, &b, false, "--file flag.c=a.c --stdin -",
		`{"id": "1", "file": ["a.c", "t/", "./in/x=t/1.in"]}`,
		`{"id": "2", "file": ["../a.c", "kv=../k=v.csv", "."], "stdin": "./t/../t/1.in"}`,
		`{"id": "3", "stdin": ""}`)
	want := []string{
		"1 flag.c=top a.c=near t=a folder in/x=one stdin=typed",
		"2 flag.c=top a.c=top kv=kv jobs=a folder stdin=one",
		"3 flag.c=top",
	}
	if err != nil || !slices.Equal(b.accepted, want) {
		t.Errorf("accepted %q, %v", b.accepted, err)
	}
	if want := []string{"a folder", "a folder", "kv", "near", "one", "top", "typed"}; !slices.Equal(b.uploads, want) {
		t.Errorf("uploaded %q", b.uploads)
	}
}

func TestABadFileSendsNoJob(t *testing.T) {
	enterSampleFolder(t)
	for keys, want := range map[string]string{
		`"file": ["b.c"]`:              "line 2: file: jobs/b.c: no such file",
		`"file": ["t\\1.in"]`:          `write / in place of \`,
		`"file": ["z\u030c"]`:          "another Unicode form",
		`"priority": NaN`:              "JSON has no NaN",
		`"priority": 1,`:               "remove the comma",
		`// "priority": 1`:             "JSON has no comments",
		`"file": ["x="]`:               "want PATH, NAME=PATH or NAME=sha256:HEX",
		`"file": ["-"]`:                "want PATH, NAME=PATH or NAME=sha256:HEX",
		`"file": ["../k=v.csv"]`:       "needs a name in front, as in data=../k=v.csv",
		`"file": ["sha256:00"]`:        "a checksum needs a name",
		`"file": ["x=sha256:00"]`:      "64 hex digits",
		`"file": ["../x=a.c"]`:         `line 2: the name "../x" is not a path inside`,
		`"file": ["a.c", "../a.c"]`:    `line 2: the names "a.c" and "a.c" overlap`,
		`"file": ["../big"]`:           "too large",
		`"file": "a.c"`:                "file: want a list of strings",
		`"files": ["a.c"]`:             `unknown field "files"; write "file"`,
		`"kill-grace": "1s"`:           `write "kill_grace"`,
		`"stdin": "t"`:                 "stdin: t is a folder",
		`"limit": {"memory": "lots"}`:  "want a size",
		`"limit": {"cpu": 1, "cpu":2}`: `"cpu" is there twice`,
	} {
		var b forgetfulBroker
		_, err := submitTo(t, &b, false, "", `{"id": "good", "file": ["a.c"]}`, "{"+keys+"}")
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "nothing was submitted") || b.accepted != nil {
			t.Errorf("%s: got %v and the jobs %q, want %q", keys, err, b.accepted, want)
		}
	}
	if _, err := parseFlags(options, "--stdin="); err == nil || err.Error() != "--stdin: the path is empty" {
		t.Errorf("an empty --stdin: %v", err)
	}
}

func TestALostFileIsSentAgainOnce(t *testing.T) {
	enterSampleFolder(t)
	for wait, state := range map[bool]string{false: "accepted", true: "succeeded"} {
		b := forgetfulBroker{loses: map[string]int{"typed": 1, "one": 2}}
		output, err := submitTo(t, &b, wait, "",
			`{"id": "lost", "stdin": "-"}`, `{"id": "next", "after": ["lost"]}`, `{"id": "fine", "file": ["a.c"]}`,
			`{"id": "twice", "stdin": "t/1.in"}`, `{"id": "foreign", "stdin": "sha256:`+strings.Repeat("0", 64)+`"}`)
		want := strings.ReplaceAll("fine\tOK\nforeign\trejected\tno stdin\nlost\tOK\nnext\tOK\ntwice\trejected\tno stdin\n", "OK", state)
		if output != want || err == nil || err.Error() != "3 "+state+", 2 rejected" {
			t.Errorf("got %q, %v", output, err)
		}
		if want := []string{"near", "one", "one", "typed", "typed"}; !slices.Equal(b.uploads, want) {
			t.Errorf("uploaded %q", b.uploads)
		}
	}
}

func TestOneJobTriesTwice(t *testing.T) {
	for losses, accepted := range []int{1, 1, 0} {
		spec, _ := parseFlags(options, "--stdin=-")
		job, _ := spec.job()
		b := &forgetfulBroker{loses: map[string]int{"typed": losses}, contents: map[string]string{}}
		_, err := submitOne(t.Context(), b, &uploader{store: b, local: spec.from.files, stdin: strings.NewReader("typed")}, job)
		spec.from.files.close()
		if len(b.accepted) != accepted || (err == nil) != (accepted == 1) || len(b.uploads) != min(losses+1, 2) {
			t.Errorf("after %d losses: uploaded %q, accepted %q, %v", losses, b.uploads, b.accepted, err)
		}
	}
}

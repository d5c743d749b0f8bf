package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
)

func sumOf(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }

// runWithInput runs a command with a text on its standard input.
func runWithInput(t *testing.T, b *Broker, input string, args ...string) Result {
	t.Helper()
	cmd := b.Command(args...)
	cmd.Stdin = strings.NewReader(input)
	return Start(t, cmd).Wait()
}

func TestSubmitSendsFiles(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore+"files: {max_bytes: 1MiB}\n")
	b.StartWorker("w")
	const saved = "\ufeffa;b\r\n\xff\x00" // Nothing may change a file's bytes.
	data := WriteFile(t, "data.csv", saved)
	dir := filepath.Dir(data)

	expectExit(t, b.Run("put", data), 0, sumOf(saved)+"\n", "")
	expectExit(t, runWithInput(t, b, "piped", "put", "-"), 0, sumOf("piped")+"\n", "")
	expectExit(t, b.Run("put", data+".missing"), 2, "", "no such file")
	expectExit(t, runWithInput(t, b, "typed", "submit", "--wait", "--id", "one", "--stdin", "-", "--file", data, "--file", "in/all="+dir,
		"--file", "known="+sumOf("piped"), "cat - data.csv in/all/data.csv known"), 0, "typed"+saved+saved+"piped", "")
	operatorShell{b, t}.run("job one", 0, `^Files +data.csv=`+sumOf(saved))
	expectExit(t, b.Run("submit", "--file", "x="+sumOf("never sent"), "true"), 4, "", "rejected")

	jobs := filepath.Join(dir, "jobs.jsonl")
	must(t, os.WriteFile(jobs, []byte(`{"id": "a", "file": ["data.csv"], "payload": ["wc -c < data.csv"]}
		{"id": "b", "stdin": "data.csv", "payload": ["wc -c"], "limit": {"cpu": "10s"}, "kill_grace": "1s", "keep_output": true}`), 0o600))
	expectExit(t, b.Run("submit", "--from", jobs, "--wait"), 0, "a\tsucceeded\t10\nb\tsucceeded\t10\n", "")

	large := WriteFile(t, "large", strings.Repeat("x", 2<<20))
	expectExit(t, runWithInput(t, b, `{"id": "fine"} {"file": ["`+large+`"]}`, "submit", "--from", "-"), 1, "", "files.max_bytes")
	expectExit(t, b.Run("job", "fine"), 3, "", "fine")
	expectExit(t, runWithInput(t, b, "{}", "submit", "--from", "-", "--stdin", "-"), 2, "", "--from - takes standard input")
}

func TestFilesOverHTTP(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore)
	b.StartWorker("w")
	for want, content := range map[string]io.Reader{"seekable": strings.NewReader("seekable"), "stream": bytes.NewBufferString("stream")} {
		sum, err := b.API().PutFile(Context(t), content)
		must(t, err)
		var got strings.Builder
		must(t, b.API().GetFile(Context(t), sum, &got))
		if protocol.SumPrefix+sum != sumOf(want) || got.String() != want {
			t.Errorf("%s came back as %q, under %s", want, &got, sum)
		}
	}
	known := strings.NewReader("stream")
	if _, err := b.API().PutFile(Context(t), known); err != nil || known.Len() == 0 {
		t.Errorf("a stored file was sent again, or failed: %v", err)
	}

	resp, err := http.Post(b.URL+"/api/v1/jobs", "application/json", strings.NewReader(
		`{"id": "j", "file": ["a=`+sumOf("seekable")+`"], "stdin": "`+sumOf("stream")+`", "payload": ["cat a -"]}`))
	must(t, err)
	must(t, resp.Body.Close())
	if job := awaitJobState(t, b, "j", protocol.Succeeded); job.Result != "seekablestream" {
		t.Errorf("the job gave %q", job.Result)
	}
}

func TestACutResultSaysSo(t *testing.T) {
	t.Parallel()
	s := operatorShell{StartBroker(t, patientStore+"limits: {result_bytes: 1KiB}\n"), t}
	s.StartWorker("w")
	const notice = "only the start of the result is kept"
	start := strings.Repeat("0", 1024)
	expectExit(t, s.Run("submit", "--wait", "--id", "long", "printf %02000d 0"), 0, start, "job long: "+notice)
	s.run("submit --wait --json --id json printf\t%02000d\t0", 0, `"result":"`+start+`","result_cut":true}$`, "job json: "+notice)
	s.run("job long", 0, `^Result cut +`+notice)
	s.run("logs long", 0, `\A0{1000}0{1000}\z`)
	if got := s.Run("submit", "--wait", "printf %01024d 0"); got.Stdout != start || got.Stderr != "" {
		t.Errorf("a result that just fits gave %+v", got)
	}
}

// useMemory makes a job larger than its keeper. A smaller job's peak cannot be told.
const useMemory = "dd if=/dev/zero of=/dev/null bs=128M count=1 status=none"

func TestJobsAreFoundByHowTheyEnded(t *testing.T) {
	t.Parallel()
	s := operatorShell{StartBroker(t, patientStore), t}
	s.StartWorker("w", "--slots", "4")
	s.Run("submit", "--wait", "--from", WriteFile(t, "jobs.jsonl", `{"id": "right", "payload": ["true"]}
		{"id": "wrong", "payload": ["`+useMemory+`; exit 3"]} {"id": "crash", "payload": ["kill -USR1 $$"]}
		{"id": "slow", "payload": ["sleep 60"], "timeout": "200ms"}`))
	for filter, id := range map[string]string{"--exit-code 0": "right", "--exit-code 3": "wrong", "--signal usr1": "crash", "--ended-by timeout": "slow"} {
		s.run("jobs "+filter, 0, `\AID .*\n`+id+` .*\n\z`)
	}
	s.run("job wrong", 0, `^1 +code 3 +- +\d\S*s +[\d.]+ [KM]iB `)
	s.run("job crash", 0, `^1 +signal \d+ \(SIGUSR1\) `)
	s.run("job slow", 0, `^1 .* timeout `)
	s.run("workers w", 0, `^Address +127\.0\.0\.1`, `^Features +.*files`)
	s.run("retry --exit-code=", 2, "0 to 255")
	s.run("retry --signal 0", 2, "number or name")
	s.run("retry --ended-by timeout", 0, "^retried 1 job$")
}

package submit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// The states that submit prints beside the outcomes.
const (
	submitAccepted    protocol.State = "accepted"
	submitRejected    protocol.State = "rejected"
	submitUnconfirmed protocol.State = "unconfirmed"
)

type submitLine struct {
	ID      string         `json:"id"`
	State   protocol.State `json:"state"`
	Message string         `json:"message,omitempty"`
	Result  string         `json:"result,omitempty"`
	Cut     bool           `json:"result_cut,omitempty"`
}

func verdictLine(id string, err error) submitLine {
	if rejection, rejected := errors.AsType[*client.RejectedError](err); rejected {
		return submitLine{ID: id, State: submitRejected, Message: rejection.Reason}
	} else if err != nil {
		return submitLine{ID: id, State: submitUnconfirmed, Message: err.Error()}
	}
	return submitLine{ID: id, State: submitAccepted}
}

// A printer prints one line for each of many jobs, and counts their states.
type printer struct {
	out, log io.Writer
	json     bool
	bar      *terminal.Progress
	counts   map[protocol.State]int
	err      error // the first, after which nothing is printed
}

func newPrinter(out, log io.Writer, json bool) *printer {
	return &printer{out: out, log: log, json: json, bar: new(terminal.Progress), counts: map[protocol.State]int{}}
}

func (p *printer) print(line submitLine) {
	p.counts[line.State]++
	if p.err != nil {
		return
	}
	if terminal.Is(p.out) {
		p.bar.Clear()
	}
	if line.Cut {
		defer p.note("job %s: %s", line.ID, whyCut(line.Result, line.Message))
	}
	if p.json {
		p.err = terminal.PrintJSON(p.out, line)
		return
	}
	detail := line.Message
	if line.State == protocol.Succeeded {
		detail = strings.TrimRight(line.Result, "\n")
	}
	text := terminal.Clean(line.ID) + "\t" + terminal.Clean(string(line.State)) + "\t" + terminal.Clean(detail)
	_, p.err = fmt.Fprintln(p.out, strings.TrimSuffix(text, "\t"))
}

// note tells the user something on standard error.
func (p *printer) note(format string, args ...any) {
	p.bar.Clear()
	fmt.Fprintln(p.log, "evalbroker:", terminal.Clean(fmt.Sprintf(format, args...)))
}

func (p *printer) warn(text string) { p.note("warning: %s", text) }

// result is nil if all jobs were accepted or have succeeded, and otherwise gives the counts.
func (p *printer) result(total int) error {
	if p.err != nil || p.counts[submitAccepted]+p.counts[protocol.Succeeded] == total {
		return p.err
	}
	var parts []string
	for _, state := range []protocol.State{
		submitAccepted, protocol.Succeeded, protocol.Failed, protocol.Cancelled, protocol.Unknown, submitRejected, submitUnconfirmed,
	} {
		if n := p.counts[state]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, state))
		}
	}
	summary := errors.New(strings.Join(parts, ", "))
	if p.counts[submitRejected] > 0 {
		return cli.Exit(exitRejected, summary)
	}
	return summary
}

// inOrder prints outcomes in the order of their jobs, however they arrive.
type inOrder struct {
	printer *printer
	awaited []awaitedJob // not yet printed
	early   backlog
}

type awaitedJob struct {
	place int
	id    string
}

func (o *inOrder) expect(place int, id string) { o.awaited = append(o.awaited, awaitedJob{place, id}) }

func (o *inOrder) outcome(place int, outcome protocol.Outcome) {
	o.early.put(place, submitLine{ID: outcome.ID, State: outcome.State, Message: outcome.Message, Result: outcome.Result, Cut: outcome.Cut})
	for len(o.awaited) > 0 && o.printOutcome(o.awaited[0]) {
		o.awaited = o.awaited[1:]
	}
	o.printer.bar.Add(1)
}

// printOutcome prints a job's outcome if that has come, and says whether it has.
func (o *inOrder) printOutcome(job awaitedJob) bool {
	line, found, err := o.early.take(job.place)
	o.printer.err = cmp.Or(o.printer.err, err)
	if found {
		o.printer.print(line)
	}
	return found
}

// flush prints the outcomes that still wait for their turn, and names the jobs that have none.
func (o *inOrder) flush(unfinished func(id string)) {
	for _, job := range o.awaited {
		if !o.printOutcome(job) {
			unfinished(job.id)
		}
	}
}

// plainly calls an interruption by that name.
func plainly(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return err
}

// howToReturn gives the commands that follow and cancel a batch or, if that is empty, a job.
func howToReturn(batch, id string) string {
	follow, cancel := "watch "+shellWord(id), shellWord(id)
	if batch != "" {
		follow, cancel = "batch "+shellWord(batch)+" --wait", "--batch "+shellWord(batch)
	}
	return "To wait again: evalbroker " + follow + "\nTo cancel:     evalbroker cancel " + cancel
}

var plainWord = regexp.MustCompile(`^[\w./:@%+,-]+$`)

// shellWord quotes a name, so that a suggested command is safe to paste.
func shellWord(name string) string {
	if plainWord.MatchString(name) {
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}

// whyCut explains a result that is not whole. If none of it is left, the history has dropped it,
// and the outcome's message says why.
func whyCut(result, message string) string {
	if result == "" && message != "" {
		return message
	}
	return cli.CutResult
}

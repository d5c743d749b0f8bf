package protocol

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

type parser func([]string) (Message, error)

var parsers = map[string]parser{
	"from client": ParseFromClient, "to client": ParseToClient, "from worker": ParseFromWorker, "to worker": ParseToWorker,
}

var sum = strings.Repeat("0123456789abcdef", 4)

// wire spells frames with | between them, and SUM for a checksum.
func wire(text string) []string { return strings.Split(strings.ReplaceAll(text, "SUM", sum), "|") }

type exchange struct {
	direction, frames string
	message           Message
}

// canonical has each message exactly as it is sent.
var canonical = []exchange{
	{"from client", "eval|j|env=c|meta.priority=1||in||out", Eval{"j", []string{"env=c", "meta.priority=1"}, []string{"in", "", "out"}}},
	{"from client", "eval|j|", Eval{ID: "j"}},
	{"from client", "freeze", Freeze{}},
	{"from client", "unfreeze", Unfreeze{}},
	{"from client", "get-runtime-stats", GetStats{}},
	{"from client", "get-state|j", GetState{"j"}},
	{"from client", "wait|j", Wait{ID: "j"}},
	{"from client", "wait|j|parent=a=b", Wait{"j", "a=b"}},
	{"from client", "locate|j|", Locate{ID: "j"}},

	{"to client", "ack", Ack{}},
	{"to client", "accept", Accept{}},
	{"to client", "reject|The broker is frozen.", Reject{Reason: "The broker is frozen."}},
	{"to client", "reject|The broker is frozen.|code=frozen", Reject{"The broker is frozen.", RejectFrozen}},
	{"to client", "evaluated-jobs|3|is-frozen|0", Stats{{"evaluated-jobs", "3"}, {"is-frozen", "0"}}},
	{"to client", "state|j|running", JobState{"j", Running}},
	{"to client", "outcome|j|failed|exit 1|\x00\xff", Outcome{"j", Failed, "exit 1", "\x00\xff", false, ""}},
	{"to client", "outcome|j|succeeded||start|cut=true", Outcome{"j", Succeeded, "", "start", true, ""}},
	{"to client", "outcome|j|unknown|busy||code=limit", Outcome{"j", Unknown, "busy", "", false, RejectLimit}},
	{"to client", "located|j|||not yet|later=true", Located{Locate: Locate{ID: "j"}, Reason: "not yet", Later: true}},
	{"to client", "located|j|||it left no files", Located{Locate: Locate{ID: "j"}, Reason: "it left no files"}},
	{"to client", "located|j||SUM:7||h:1|pin|t", Located{Locate{ID: "j"}, Output{sum, 7}, "", []Grant{{"h:1", "pin", "t"}}, false}},

	{"from worker", "init|g", Init{HWGroup: "g"}},
	{"from worker", "init|g|env=c|env=go||description=d|current_job=j",
		Init{HWGroup: "g", Headers: []string{"env=c", "env=go"}, Description: "d", CurrentJob: "j"}},
	{"from worker", "init|g||instance=i|name=n|slots=2|leaving=true|resource.cpu=0.5|resource.memory=4GiB|units.gpu=0,1|running=7:a:b|" +
		"transfer.address=h:1|transfer.pin=p|transfer.secret=s", Init{
		HWGroup: "g", Instance: "i", Name: "n", Slots: 2, Leaving: true,
		Resources: map[string]Amount{"cpu": One / 2, "memory": One << 32}, Units: map[string][]string{"gpu": {"0", "1"}},
		Running: []Attempt{{7, "a:b"}}, Transfer: Transfer{"h:1", "p", "s"},
	}},
	{"from worker", "ping", Ping{}},
	{"from worker", "ping|load=1.5", Ping{1.5}},
	{"from worker", "progress|j|STARTED", Progress{"j", []string{"STARTED"}}},
	{"from worker", "progress|j|TASK|cp|SKIPPED", Progress{"j", []string{"TASK", "cp", "SKIPPED"}}},
	{"from worker", "done|j|OK|", Done{ID: "j", Status: StatusOK}},
	{"from worker", "done|j|INTERNAL_ERROR|disk", Done{ID: "j", Status: StatusInternalError, Message: "disk"}},
	{"from worker", "done|j|FAILED|m|token=7|result=a=b|output=SUM:9",
		Done{ID: "j", Status: StatusFailed, Message: "m", Token: 7, Result: "a=b", Output: Output{sum, 9}}},
	{"from worker", "done|j|FAILED||result=out|cut=true|exit=0|signal=9|cpu_ns=5|peak_memory=6|limit=memory|log.stdout_is=result|log.stderr=err", Done{
		ID: "j", Status: StatusFailed, Result: "out", Cut: true,
		Usage: Usage{Measured: true, Signal: 9, CPU: 5, PeakMemory: 6, Limit: LimitMemory}, Log: Log{Stdout: "out", Stderr: "err"},
	}},
	{"from worker", "handover", Handover{}},
	{"from worker", "bye", Bye{}},
	{"from worker", "have|SUM|SUM", Have{[]string{sum, sum}}},
	{"from worker", "lack|SUM", Lack{[]string{sum}}},
	{"from worker", "locate||SUM", Locate{Sum: sum}},
	{"from worker", "replicate|SUM:9", Replicate{Output{sum, 9}}},

	{"to worker", "pong", Pong{}},
	{"to worker", "intro", Intro{}},
	{"to worker", "eval|j|in|out", Run{ID: "j", Payload: []string{"in", "out"}}},
	{"to worker", "run|j|7|units.gpu=1|input=SUM:9:a:b|copies=2||x|",
		Run{"j", []string{"x", ""}, 7, map[string][]string{"gpu": {"1"}}, []Input{{"a:b", Output{sum, 9}}}, 2, Setting{}, false}},
	{"to worker", "run|j|7|attempt=2|file=a=b=sha256:SUM|stdin=SUM|limit=memory=64MiB|kill_grace=1s|keep_output=true|index=3|row={}|ending=failed:a:b|", Run{
		ID: "j", Token: 7,
		Setting: Setting{2, []File{{"a=b", sum}}, sum, Limits{Memory: 64 << 20}, time.Second, true, "3", "{}", []Ending{{"a:b", Failed}}, "", ""},
	}},
	{"to worker", "welcome|files.address=h:1|files.pin=p|files.ticket=t|files.max_bytes=5|files.log_bytes=6|files.refusal=why",
		Welcome{Files: FileStore{Grant{"h:1", "p", "t"}, 5, 6, "why"}}},
	{"to worker", "handover|SUM", Handover{[]string{sum}}},
	{"to worker", "welcome|ping_interval=1s|max_liveness=4|grace=1m0s|result_bytes=5|output_bytes=6|clients_port=7", Welcome{time.Second, 4, time.Minute, 5, 6, 7, FileStore{}}},
	{"to worker", "cancel|j|7", Cancel{Attempt{7, "j"}}},
	{"to worker", "recorded|j|7", Recorded{Attempt{7, "j"}}},
	{"to worker", "reject|why", Reject{Reason: "why"}},
	{"to worker", "located||SUM|SUM:9||h:1|p|t", Located{Locate{Sum: sum}, Output{sum, 9}, "", []Grant{{"h:1", "p", "t"}}, false}},
	{"to worker", "targets|SUM|h:1|p|t|h:2|q|u", Targets{sum, []Grant{{"h:1", "p", "t"}, {"h:2", "q", "u"}}}},
	{"to worker", "drop|SUM", Drop{[]string{sum}}},
}

// tolerated has what an older or a later peer may send.
var tolerated = []exchange{
	{"from client", "wait|j|later=1", Wait{ID: "j"}},
	{"from client", "locate|j", Locate{ID: "j"}},
	{"to client", "reject", Reject{}},
	{"from worker", "init|g|env=c|", Init{HWGroup: "g", Headers: []string{"env=c"}}},
	{"from worker", "init|g||later=1|bare", Init{HWGroup: "g"}},
	{"from worker", "ping|load=NaN|load=Inf|load=-1|load=x", Ping{}},
	{"from worker", "done|j|OK", Done{ID: "j", Status: StatusOK}},
	{"to worker", "run|j|7|later=1|", Run{ID: "j", Token: 7}},
	{"to worker", "welcome|later=1", Welcome{}},
}

var malformed = []struct{ direction, frames, why string }{
	{"from client", "eval", "no job ID"},
	{"from client", "eval|||x", "no job ID"},
	{"from client", "eval|j|env=c", "no empty frame"},
	{"from client", "eval|j|env|", `"env" is not key=value`},
	{"from client", "eval|j|=c|", `"=c" is not key=value`},
	{"from client", "eval|j|threads=|", "want a whole number"},
	{"from client", "eval|j|threads=-1|", "want a whole number"},
	{"from client", "wait", "no job ID"},
	{"from client", "get-state", "no job ID"},
	{"from client", "locate", "neither"},
	{"to client", "evaluated-jobs", "no value"},
	{"to client", "located|j||../etc:1", "not a SHA-256"},
	{"from worker", "init", "no hardware group"},
	{"from worker", "init|g|env", "not key=value"},
	{"from worker", "init|g||instance=i", "no name"},
	{"from worker", "init|g||slots=-1", "not negative"},
	{"from worker", "init|g||resource.CPU=1", "lower-case"},
	{"from worker", "init|g||resource.cpu=1|resource.cpu=2", "twice"},
	{"from worker", "init|g||resource.gpu=1|units.gpu=0", "both"},
	{"from worker", "init|g||running=0:j", "above 0"},
	{"from worker", "init|g||running=7", "want a job ID"},
	{"from worker", "progress|j", "needs a job ID and a state"},
	{"from worker", "done", "no job ID"},
	{"from worker", "have|" + strings.ToUpper(sum), "not a SHA-256"},
	{"from worker", "lack|" + sum[:31] + "/." + sum[:31], "not a SHA-256"},
	{"from worker", "replicate|SUM", "whole number"},
	{"to worker", "eval", "no job ID"},
	{"to worker", "run|j|7", "no empty frame"},
	{"to worker", "run|j|7|input=SUM:9|", "SUM:SIZE:ID"},
	{"to worker", "cancel|j", "want a token"},
	{"to worker", "welcome|grace=soon", "want a duration"},
	{"to worker", "targets", "not a SHA-256"},
}

func TestMessagesAreRead(t *testing.T) {
	for _, c := range slices.Concat(canonical, tolerated) {
		if got, err := parsers[c.direction](wire(c.frames)); err != nil || !reflect.DeepEqual(got, c.message) {
			t.Errorf("%s %q: got %#v, %v; want %#v", c.direction, c.frames, got, err, c.message)
		}
	}
}

func TestMessagesAreWritten(t *testing.T) {
	for _, c := range canonical {
		if got := c.message.Frames(); !slices.Equal(got, wire(c.frames)) {
			t.Errorf("%T: got %q, want %q", c.message, got, c.frames)
		}
	}
}

func TestMalformedMessagesNameTheirFault(t *testing.T) {
	for _, c := range malformed {
		if got, err := parsers[c.direction](wire(c.frames)); got != nil || err == nil || !strings.Contains(err.Error(), c.why) {
			t.Errorf("%s %q: got %#v, %v; want an error with %q", c.direction, c.frames, got, err, c.why)
		}
	}
}

func TestAnUnreadableDoneStillEndsItsAttempt(t *testing.T) {
	for _, frames := range []string{"done|j|MAYBE||token=7", "done|j|OK||token=7|output=x", "done|j|OK||output=x|token=7"} {
		m, err := ParseFromWorker(wire(frames))
		if done, _ := m.(Done); err == nil || done != (Done{ID: "j", Status: StatusInternalError, Message: err.Error(), Token: 7}) {
			t.Errorf("%q: got %#v, %v", frames, m, err)
		}
	}
}

func TestUnknownCommandsAreMarkedAndShownSafely(t *testing.T) {
	for direction, parse := range parsers {
		_, err := parse([]string{"\x1b[2J" + strings.Repeat("x", 1000)})
		if !errors.Is(err, ErrUnknownCommand) || len(err.Error()) > 120 || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("%s: got %q", direction, err)
		}
		if _, err := parse(nil); err == nil {
			t.Errorf("%s: no frames gave no error", direction)
		}
	}
}

package core_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/broker/internal/store/memory"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// A stage stands in for all that surrounds the core in a script.
type stage struct {
	t     *testing.T
	at    string // the line
	words map[string]string

	cfg     config.Config
	core    *core.Core
	now     time.Time
	store   store.Store
	writing []store.Record
	failing bool
	files   fileStore
	archive archive

	log          strings.Builder
	inboxes      map[string][][]string
	ignored      []string
	pinging      []string
	disconnected map[string]bool
	reports      map[string]uint64 // the latest about each job
}

func newStage(t *testing.T, yaml []string) *stage {
	s := &stage{
		t: t, words: map[string]string{}, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), store: memory.New(),
		inboxes: map[string][][]string{}, disconnected: map[string]bool{}, reports: map[string]uint64{},
	}
	if !slices.ContainsFunc(yaml, func(line string) bool { return strings.HasPrefix(line, "notifier:") }) {
		yaml = append(yaml, "notifier: {address: frontend.invalid}")
	}
	s.cfg = s.load(strings.Join(yaml, "\n"))
	s.archive.Limits = s.cfg.History
	s.start()
	s.commit()
	return s
}

func (s *stage) load(yaml string) config.Config {
	file := filepath.Join(s.t.TempDir(), "config.yml")
	s.check(os.WriteFile(file, []byte(yaml), 0o600))
	cfg, _, err := config.Load(file)
	s.check(err)
	return cfg
}

func (s *stage) fatalf(format string, args ...any) {
	s.t.Fatalf("%s\n%s", s.at, fmt.Sprintf(format, args...))
}

func (s *stage) check(err error) {
	if err != nil {
		s.fatalf("%v", err)
	}
}

func (s *stage) start() {
	s.now = s.now.Add(time.Second)
	s.core, s.writing, s.pinging = core.New(s.cfg, zerolog.New(&s.log), s.now), nil, nil
	s.check(s.store.Load(s.t.Context(), s.core.Restore))
	s.archive.lookup = nil
	s.files.references = map[string]int{}
	s.core.SetFiles(&s.files)
	s.core.Recover(s.now)
	s.core.SetNetwork(core.Network{
		AddressOf:     func(peer string) string { return "host:" + peer },
		ClientAddress: func(peer string) string { return map[string]string{"cn": "host:cn"}[peer] },
	})
}

func (s *stage) receive(party string, frames []string) {
	switch {
	case party == "frontend" && len(frames) == 1:
		s.core.Probed(frames[0] == "up")
	case party == "frontend":
		s.core.Reported(s.reports[frames[1]], frames[0] == "parks", "404")
	case strings.HasPrefix(party, "app"):
		s.core.Reported(s.reports[party+" "+frames[1]], frames[0] == "parks", "404")
	case party[0] == 'c':
		s.core.FromClient(party, frames, "")
	default:
		s.core.FromWorker(party, frames, "")
		s.disconnected[party] = false
		if len(frames) > 0 && frames[0] == "init" && !slices.Contains(s.pinging, party) {
			s.pinging = append(s.pinging, party)
		}
	}
}

// settle runs rounds until the core has nothing left to do but commit.
func (s *stage) settle() {
	for range 10 {
		s.core.Settle()
		s.deliver()
	}
}

func (s *stage) deliver() {
	out := s.core.Output()
	var undelivered []core.Message
	for _, m := range slices.Concat(out.ToClients, out.ToWorkers) {
		if s.disconnected[m.Peer] {
			undelivered = append(undelivered, m)
		} else {
			s.post(m.Peer, m.Frames...)
		}
	}
	for _, frames := range out.Progress {
		s.post("monitor", frames...)
	}
	for _, e := range out.Events {
		if e.Type != protocol.WorkerHeartbeat {
			s.post("events", string(e.Type), slices.DeleteFunc([]string{e.Job, e.Worker}, isEmpty)[0])
		}
	}
	for _, r := range out.Reports {
		s.postReport(r)
	}
	for _, c := range out.Callbacks {
		var body api.Callback
		s.check(json.Unmarshal([]byte(c.Message), &body))
		s.reports[c.Name+" "+c.JobID] = c.Seq
		s.post(c.Name, body.Data.ID, body.Type)
	}
	if out.Probe {
		s.post("frontend", "probe")
	}
	s.archive.lookup = append(s.archive.lookup, out.Lookup...)
	s.archive.whole = append(s.archive.whole, out.Whole...)
	out.Reset()
	s.runArchive()
	for _, m := range undelivered {
		if m.Token != 0 {
			s.core.Undelivered(m.Peer, m.Token)
		}
	}
}

func isEmpty(text string) bool { return text == "" }

func (s *stage) postReport(r core.Report) {
	switch s.reports[r.JobID] = r.Seq; {
	case r.JobID == "":
		s.post("frontend", "error", r.Message)
	case r.OK:
		s.post("frontend", r.JobID, "OK")
	default:
		s.post("frontend", r.JobID, "FAILED", r.Message)
	}
}

func (s *stage) post(party string, frames ...string) {
	if !slices.Contains(s.ignored, party) {
		s.inboxes[party] = append(s.inboxes[party], slices.Clone(frames))
	}
}

func (s *stage) commit() {
	for s.settle(); ; s.settle() {
		batch := s.writing
		if s.writing = nil; batch == nil {
			batch = s.core.Batch()
		}
		switch {
		case batch == nil:
			return
		case s.failing:
			s.core.Committed(errors.New("no space left on device"))
		default:
			s.check(s.store.Commit(s.t.Context(), batch))
			s.core.Committed(nil)
		}
	}
}

func (s *stage) wait(long time.Duration) {
	const step = 100 * time.Millisecond
	for end := s.now.Add(long); s.now.Before(end); {
		s.now = s.now.Add(min(step, end.Sub(s.now)))
		s.core.Advance(s.now)
		for _, peer := range s.pinging {
			s.core.FromWorker(peer, []string{"ping"}, "")
		}
		out := s.core.Output()
		out.ToWorkers = slices.DeleteFunc(out.ToWorkers, func(m core.Message) bool { return m.Frames[0] == "pong" })
		if s.writing == nil {
			s.commit()
		}
		s.settle()
	}
}

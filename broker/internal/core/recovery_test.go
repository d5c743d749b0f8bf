package core_test

import (
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/protocol"
)

// restartWith puts a request into the store as another release wrote it, and starts from there.
func (s *stage) restartWith(allLabels bool, headers ...string) {
	request := new(records.Encoder).Request(records.Submitted, s.now, protocol.Eval{ID: "j1", Headers: headers}, nil, allLabels)
	s.check(s.store.Commit(s.t.Context(), []store.Record{{Kind: store.Request, Key: 1, Value: string(request)}}))
	s.start()
}

func (s *stage) playAll(lines ...string) {
	for _, s.at = range lines {
		if strings.Contains(s.at, "< run") {
			delete(s.words, "$t") // each run has a new token
		}
		s.play(split(s.at))
	}
	s.expectSilence()
}

func TestStoredLabelsNeverBecomeOptions(t *testing.T) {
	s := newStage(t, nil)
	s.restartWith(true, "meta.eb.priority=9", "meta.eb.after=nothing", "meta.eb.colour=red", "meta.tenant=t")
	s.playAll(
		`w1 > init g1`, `commit`, `w1 < eval j1`, `w1 > done j1 OK ""`, `commit`, `frontend < j1 OK`, `frontend > takes j1`,
		`do retry j1`, `commit`, `w1 < eval j1`,
		`crash`, `job j1 state=running priority=0 tenant=t headers.2=meta.eb.colour=red`,
	)
}

func TestAnUnreadableStoredOptionFailsOnlyItsJob(t *testing.T) {
	s := newStage(t, nil)
	s.restartWith(false, "env=c", "meta.eb.from_the_future=1")
	s.playAll(`ignore monitor`, `commit`, `frontend < j1 FAILED "*cannot read*from_the_future*"`, `frontend > takes j1`, `commit`,
		`crash`, `job j1 state=failed class=env=c`)
}

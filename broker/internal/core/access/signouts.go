package access

import (
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// SignOuts stores the ends of sessions until their cookies expire, so that neither a restart
// nor a takeover brings one back.
type SignOuts struct {
	*env.Env
	byKey map[uint64]records.SignOut
}

// NewSignOuts returns SignOuts with none.
func NewSignOuts(e *env.Env) *SignOuts { return &SignOuts{Env: e, byKey: map[uint64]records.SignOut{}} }

// Restore takes a stored record.
func (so *SignOuts) Restore(key uint64, value string) error {
	s, err := records.DecodeSignOut(value)
	so.byKey[key] = s
	return err
}

// Add stores one more, and deletes those that have expired, or that it outlasts.
func (so *SignOuts) Add(session string, until time.Time) {
	for key, old := range so.byKey {
		if old.Session == session || old.Until.Before(so.Clock.Wall()) {
			delete(so.byKey, key)
			so.Commit.Delete(store.SignOut, key)
		}
	}
	s, key := records.SignOut{Session: session, Until: until}, so.Commit.NewKey()
	so.byKey[key] = s
	so.Commit.Save(key, &s)
}

// All returns the time until which each session must be refused.
func (so *SignOuts) All() map[string]time.Time {
	all := make(map[string]time.Time, len(so.byKey))
	for _, s := range so.byKey {
		all[s.Session] = s.Until
	}
	return all
}

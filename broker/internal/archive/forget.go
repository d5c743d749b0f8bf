package archive

import (
	"database/sql"
	"hash/crc32"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
)

// A victim is a run that is about to be forgotten. If its row is damaged, its Outcome is nil.
type victim struct {
	Run
	key            []byte
	finished       int64
	state          records.State
	latest, member bool // of its ID, and of its batch
	hasEarlier     bool // runs of its ID
}

const victimSQL = shortSQL + `, id, ` + stateSQL + `, ` + isLatestSQL + `, batch IS NOT NULL AND ` + isMemberSQL + `,
	(SELECT 1 FROM evalbroker_runs AS e INDEXED BY evalbroker_runs_id WHERE e.id = r.id AND e.seq < r.seq ORDER BY e.id, e.seq LIMIT 1) IS NOT NULL
	FROM evalbroker_runs AS r `

func (s *step) victims(from string, args ...any) (list []victim, err error) {
	var w row
	var v victim
	err = s.each(victimSQL+from, args, append(w.places(), &v.key, &v.state, &v.latest, &v.member, &v.hasEarlier), func() error {
		v.Run, _ = w.run() // a damaged run must be able to go too
		v.finished = w.finished
		list = append(list, v)
		return nil
	})
	return list, err
}

// forgetOldest forgets the selected runs that ended first, until it has reached either amount.
func (s *step) forgetOldest(selection string, args []any, runs, bytes int64) error {
	runs = min(runs, bytes/rowBytes+1)
	list, err := s.victims(selection+` ORDER BY finished, seq LIMIT ?`, append(args, runs)...)
	if err != nil || len(list) == 0 {
		return err
	}
	n := 0
	for ; n < len(list) && bytes > 0; n++ {
		bytes -= list[n].bytes
	}
	if s.Reason != MaxAge && s.Tenant == "" {
		s.untenantedFrom = list[n-1].finished
	}
	if list, err = s.withEarlierRuns(list[:n]); err != nil {
		return err
	}
	return s.forget(list)
}

// withEarlierRuns adds the runs that the victims have replaced, which would otherwise pass for the latest.
func (s *step) withEarlierRuns(list []victim) ([]victim, error) {
	chosen := map[uint64]bool{}
	for i := range list {
		chosen[list[i].Seq] = true
	}
	all := list
	for _, v := range list {
		if !v.hasEarlier || !v.latest && !v.member {
			continue
		}
		replaced, err := s.victims(`INDEXED BY evalbroker_runs_id WHERE id = ? AND seq < ?`, v.key, int64(v.Seq))
		if err != nil {
			return nil, err
		}
		for _, e := range replaced {
			if !chosen[e.Seq] {
				chosen[e.Seq], all = true, append(all, e)
			}
		}
	}
	return all, nil
}

func (s *step) forget(list []victim) error {
	runs := make([]Run, len(list))
	for i := range list {
		runs[i] = list[i].Run
	}
	if err := s.openBatches(runs); err != nil {
		return err
	}
	var tombstones []any
	for i := range list {
		v := &list[i]
		s.noteLogs(v.Outcome)
		if !v.latest && !v.member {
			continue
		}
		s.forgotten++
		var batch, state, took any
		if v.member {
			batch, state, took = []byte(v.Batch), int64(v.state), ran(v.Outcome).Microseconds()
			s.forgetMember(v.Batch)
		}
		tombstones = append(tombstones, s.forgotten, int64(hashOf(v.key)), int64(s.Reason), batch, state, took)
	}
	s.Pruned.Runs = len(runs)
	if err := s.insert("evalbroker_tombstones", tombstoneColumns, tombstones); err != nil {
		return err
	}
	return s.remove(runs)
}

func (s *step) noteLogs(outcome *records.Status) {
	for i := 0; outcome != nil && i < len(outcome.Attempts); i++ {
		if a := &outcome.Attempts[i]; a.Log().Uploaded {
			s.Logs = append(s.Logs, a.Token)
		}
	}
}

// forgetMember lets a batch go with its last member if that is of age. After another limit, the
// batch stays as long as its tombstones do, to say what became of it.
func (s *step) forgetMember(name string) {
	b := s.batches[name]
	if b == nil {
		return
	}
	b.Forgotten++
	switch {
	case b.Forgotten < b.Total():
	case s.Reason == MaxAge:
		s.batches[name] = nil
	default:
		b.emptied = sql.NullInt64{Int64: s.forgotten, Valid: true}
	}
}

// dropResults drops the tenant's largest results, the oldest first, until it has freed that many bytes.
func (s *step) dropResults(bytes int64) error {
	type result struct {
		seq    uint64
		status []byte
		bytes  int64
	}
	selection, args := `tenant IS NULL`, []any{min(stepRuns, bytes/large+1)}
	if s.Tenant != "" {
		selection, args = `tenant = ?`, []any{[]byte(s.Tenant), args[0]}
	}
	var r result
	var results []result
	err := s.each(`SELECT seq, status, length(long_status) FROM evalbroker_runs INDEXED BY evalbroker_runs_result
		WHERE `+selection+` AND result_rank IS NOT NULL ORDER BY tenant, result_rank, finished LIMIT ?`,
		args, []any{&r.seq, &r.status, &r.bytes}, func() error { results = append(results, r); return nil })
	for ; err == nil && s.Results < len(results) && bytes > 0; s.Results++ {
		r := results[s.Results]
		status := s.markDropped(r.seq, r.status)
		freed := r.bytes - crc32.Size + int64(len(r.status)-len(status))
		bytes -= freed
		s.count(s.Tenant, 0, -freed)
		err = s.exec(`UPDATE evalbroker_runs SET status = ?, long_status = NULL, result_rank = NULL, bytes = bytes - ? WHERE seq = ?`,
			status, freed, int64(r.seq))
	}
	return err
}

// markDropped makes a slim status the whole one. It leaves a damaged one as it is.
func (s *step) markDropped(seq uint64, sealed []byte) []byte {
	status := statusIn(seq, sealed)
	if status == nil {
		return sealed
	}
	status.Slim, status.Dropped = false, "The history has dropped the result because of "+s.Reason.String()+"."
	return seal(seq, status.Encoded()).([]byte)
}

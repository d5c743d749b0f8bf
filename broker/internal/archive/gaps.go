package archive

import (
	"context"
	"time"
)

// Gap returns the limit that may have taken runs which ended after a time, or 0 if none has.
// Age takes the oldest runs of all, and the other limits the oldest of the tenant that holds most.
func (a *Archive) Gap(ctx context.Context, since time.Time) (reason Reason, err error) {
	err = a.engine.read(ctx, func(s session) error {
		var latest, older int64
		if err := s.each(`SELECT reason FROM evalbroker_tombstones ORDER BY number DESC LIMIT 1`, nil, []any{&latest}, nil); err != nil || latest == 0 {
			return err
		}
		largest := `SELECT name FROM evalbroker_tenants ORDER BY bytes DESC, name LIMIT 1`
		if Reason(latest) == MaxJobs {
			largest = `SELECT name FROM evalbroker_tenants ORDER BY runs DESC, name LIMIT 1`
		}
		var tenant []byte
		if err := s.each(largest, nil, []any{&tenant}, nil); err != nil {
			return err
		}
		from, args := `evalbroker_runs_finished WHERE`, []any{since.UnixMicro()}
		switch {
		case Reason(latest) == MaxAge:
		case len(tenant) == 0:
			from += ` tenant IS NULL AND`
		default:
			from, args = `evalbroker_runs_tenant_finished WHERE tenant = ? AND`, []any{tenant, since.UnixMicro()}
		}
		err := s.each(`SELECT seq FROM evalbroker_runs INDEXED BY `+from+` finished < ? LIMIT 1`, args, []any{&older}, nil)
		if older == 0 {
			reason = Reason(latest)
		}
		return err
	})
	return reason, err
}

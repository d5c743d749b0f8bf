package admin

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// A stillLoop shows a core that never changes.
type stillLoop struct {
	emptyLoop
	core *core.Core
}

func (l *stillLoop) View(_ context.Context, read func(*core.Core), _ ...string) error {
	read(l.core)
	return nil
}

func withParkedReports(t *testing.T, count int, message string) rig {
	t.Helper()
	cfg := config.Default()
	cfg.HTTP.Port = 0
	loop := &stillLoop{core: core.New(cfg, zerolog.Nop(), time.Now())}
	var w codec.Writer
	for i := range count {
		w.Text(strconv.Itoa(i))
		w.Bool(false) // it failed
		w.Text(message)
		w.Time(time.Now())
		w.Bool(true) // it is parked
		w.Text("404")
		if err := loop.core.Restore(store.Record{Kind: store.Report, Key: uint64(i + 1), Value: w.Finish()}); err != nil {
			t.Fatal(err)
		}
	}
	s, err := New(cfg, loop, zerolog.Nop())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return rig{s, t, &loop.emptyLoop}
}

func TestAPageOfReportsIsBoundedInBytes(t *testing.T) {
	const reports = 2100
	r := withParkedReports(t, reports, strings.Repeat("x", 8<<10))
	listed := 0
	for query := ""; ; {
		body := r.expect(200, "cut in this list", "GET /api/v1/reports?limit=10000"+query, "").body
		var page api.ReportPage
		if err := json.Unmarshal([]byte(body), &page); err != nil || len(body) > 6<<20 {
			t.Fatalf("a page has %d bytes: %v", len(body), err)
		}
		listed += len(page.Reports)
		if page.Next == "" {
			break
		}
		query = "&cursor=" + page.Next
	}
	if listed != reports {
		t.Errorf("the pages list %d of %d reports", listed, reports)
	}
}

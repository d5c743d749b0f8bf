package browser

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/config"
)

var start = time.Unix(1_700_000_000, 0)

func tell(h *history, id string, commands ...string) {
	for _, c := range commands {
		h.add(id, message{Command: c}, start)
	}
}

func replayed(h *history, id string, after time.Duration) (commands []string) {
	f := h.follow(id, start.Add(after))
	defer h.unfollow(id, f)
	messages, _ := h.take(f)
	for _, m := range messages {
		commands = append(commands, m.Command)
	}
	return commands
}

func wantReplay(t *testing.T, h *history, id string, after time.Duration, want ...string) {
	t.Helper()
	if got := replayed(h, id, after); !slices.Equal(got, want) {
		t.Errorf("%s after %v: replayed %q, want %q", id, after, got, want)
	}
}

func TestHistoryExpires(t *testing.T) {
	h := newHistory(config.Default())
	tell(h, "live", "STARTED")
	tell(h, "done", "STARTED", "FINISHED")
	wantReplay(t, h, "done", 5*time.Minute-time.Second, "STARTED", "FINISHED")
	wantReplay(t, h, "done", 5*time.Minute)
	wantReplay(t, h, "live", time.Hour, "STARTED")
	wantReplay(t, h, "live", 24*time.Hour)
	if h.bytes != 0 || len(h.runs) != 0 || len(h.followers) != 0 {
		t.Errorf("left behind: %d bytes, %d runs, %d followers", h.bytes, len(h.runs), len(h.followers))
	}
}

func TestFinishedIDStartsAnew(t *testing.T) {
	h := newHistory(config.Default())
	tell(h, "j", "FAILED", "FINISHED", "FINISHED")
	wantReplay(t, h, "j", 0, "FAILED", "FINISHED")
	tell(h, "j", "DOWNLOADED")
	wantReplay(t, h, "j", time.Hour, "DOWNLOADED")
}

func TestBoundsDropFinishedJobsFirst(t *testing.T) {
	big := strings.Repeat("x", 1000)
	for name, bound := range map[string]config.History{
		"jobs":  {MaxJobs: 2, MaxBytes: 1 << 20},
		"bytes": {MaxJobs: 100, MaxBytes: 2500},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := config.Default()
			cfg.History = bound
			h := newHistory(cfg)
			tell(h, "old", big)
			tell(h, "done", big, "FINISHED")
			tell(h, "new", big)
			wantReplay(t, h, "done", 0)
			wantReplay(t, h, "old", 0, big)
			tell(h, "newest", big)
			wantReplay(t, h, "old", 0)
			wantReplay(t, h, "new", 0, big)
		})
	}
}

func TestChattyJobKeepsItsEnd(t *testing.T) {
	h := newHistory(config.Default())
	for i := range maxReplay + 50 {
		tell(h, "j", strconv.Itoa(i))
	}
	tell(h, "j", "FINISHED")
	if got := replayed(h, "j", 0); len(got) != maxReplay+1 || got[maxReplay] != "FINISHED" {
		t.Errorf("replayed %d messages that end in %q", len(got), got[len(got)-1])
	}
}

func TestSlowFollowerIsOverrun(t *testing.T) {
	cfg := config.Default()
	cfg.Limits.SendQueue = 2
	h := newHistory(cfg)
	tell(h, "j", "a", "b", "c")
	f := h.follow("j", start)
	tell(h, "j", "d", "e")
	if messages, overrun := h.take(f); len(messages) != 5 || overrun {
		t.Fatalf("the replay counted against the queue: %v, overrun %v", messages, overrun)
	}
	tell(h, "j", "f", "g", "h")
	if messages, overrun := h.take(f); len(messages) != 2 || !overrun {
		t.Errorf("got %v, overrun %v; want two messages and an overrun", messages, overrun)
	}
}

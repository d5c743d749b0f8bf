package core_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// operate plays a script's "do" line.
func (s *stage) operate(words []string) {
	var refusal string
	if i := slices.Index(words, "!"); i >= 0 {
		words, refusal = words[:i], words[i+1]
	}
	args := append(words[1:len(words):len(words)], "", "")
	var err error
	s.recall(args[0], func() { err = s.act(words[0], args) })
	if refusal == "" {
		s.check(err)
	} else if err == nil || !s.fits(err.Error(), refusal) {
		s.fatalf("got %v", err)
	}
}

func (s *stage) act(action string, args []string) (err error) {
	switch c := s.core; action {
	case "cancel":
		err = c.Cancel(args[0], args[1])
	case "retry":
		err = c.Retry(args[0])
	case "priority":
		priority, _ := strconv.Atoi(args[1])
		err = c.SetPriority(args[0], priority)
	case "drain":
		err = c.Drain(args[0])
	case "resume":
		err = c.Resume(args[0])
	case "pause", "unpause":
		c.SetPaused(action == "pause")
	case "reload":
		c.Reconfigure(s.load(args[0]))
	case "replay":
		err = c.Replay(s.reports[args[0]])
	case "reserve": // NAME TOKEN [JSON], with ' for "
		request := api.ReservationRequest{Name: args[0]}
		if args[2] != "" {
			s.check(json.Unmarshal([]byte(strings.ReplaceAll(args[2], "'", `"`)), &request))
		}
		_, err = c.Reserve(request, args[1])
	case "renew":
		_, err = c.Renew(args[0], args[1], args[2])
	case "release":
		err = c.Release(args[0], args[1])
	default:
		s.fatalf("no such action")
	}
	return err
}

// inspect plays a line that checks what the API or the store shows.
func (s *stage) inspect(what string, args []string) {
	var view any
	var err error
	switch what {
	case "job":
		s.recall(args[0], func() { view, err = s.core.Job(args[0]) })
		args = args[1:]
	case "worker":
		var workers []api.Worker
		if workers, err = s.core.WorkersNamed(args[0]); len(workers) > 0 {
			view = workers[0]
		}
		args = args[1:]
	case "batch":
		view, args = s.core.LiveBatch(args[0], ""), args[1:]
	case "demand":
		view, _ = s.core.Demand(10)
	case "overview":
		view = s.core.Overview()
	default:
		view = s.countRecords()
	}
	if err != nil {
		view = map[string]string{"error": err.Error()}
	}
	text, err := json.Marshal(view)
	s.check(err)
	s.check(json.Unmarshal(text, &view))
	for _, arg := range args {
		path, want, _ := strings.Cut(arg, "=")
		if got := fmt.Sprint(follow(view, strings.Split(path, "."))); !s.fits(got, want) {
			s.fatalf("%s is %s, in %s", path, got, text)
		}
	}
}

func (s *stage) countRecords() map[string]int {
	names := map[store.Kind]string{
		store.Control: "control", store.Profile: "profiles", store.Cordon: "marks", store.Reservation: "reservations",
		store.Request: "requests", store.Status: "statuses", store.Report: "reports", store.Worker: "workers",
	}
	counts := map[string]int{"archived": s.archive.Len()}
	for _, name := range names {
		counts[name] = 0
	}
	s.check(s.store.Load(s.t.Context(), func(r store.Record) error {
		counts[names[r.Kind]]++
		counts["kilobytes"] += len(r.Value) >> 10
		return nil
	}))
	return counts
}

// follow walks a path through JSON, in which # is the length of a list.
func follow(value any, path []string) any {
	for _, step := range path {
		switch v := value.(type) {
		case map[string]any:
			value = v[step]
		case []any:
			i, err := strconv.Atoi(step)
			if value = len(v); err == nil && i < len(v) {
				value = v[i]
			}
		}
	}
	return value
}
